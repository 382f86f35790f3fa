package bulletin

// A tristate answers a question about bytes that are still arriving. It is maybe until enough have come.
type tristate int

const (
	no tristate = iota
	yes
	maybe
)

// undecided is what to return when the bytes run out before the question is settled.
func undecided(end ending) tristate {
	if end == ongoing {
		return maybe
	}
	return no
}

func hasPrefix(p []byte, prefix string, end ending) tristate {
	n := min(len(p), len(prefix))
	switch {
	case string(p[:n]) != prefix[:n]:
		return no
	case n < len(prefix):
		return undecided(end)
	}
	return yes
}

// hasShape is hasPrefix for a shape, in which 9 stands for a digit and @ for a capital letter.
func hasShape(p []byte, shape string, end ending) tristate {
	for i := range len(shape) {
		if i == len(p) {
			return undecided(end)
		}
		fits := p[i] == shape[i]
		switch shape[i] {
		case '9':
			fits = isDigit(p[i])
		case '@':
			fits = 'A' <= p[i] && p[i] <= 'Z'
		}
		if !fits {
			return no
		}
	}
	return yes
}

// countDigits returns how many digits p starts with.
func countDigits(p []byte) (n int) {
	for n < len(p) && isDigit(p[n]) {
		n++
	}
	return n
}

func isDigit(b byte) bool   { return '0' <= b && b <= '9' }
func isLineEnd(b byte) bool { return b == '\r' || b == '\n' }
func isWord(b byte) bool    { return isDigit(b) || 'a' <= b|0x20 && b|0x20 <= 'z' || b == '_' }

// excerpt shortens data for a message. Print it with %q.
func excerpt(p []byte) []byte { return p[:min(len(p), 40)] }
