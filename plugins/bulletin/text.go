package bulletin

import "bytes"

// indexLineEnd searches in blocks, so that a file with only one kind of line end is not read to
// its end in search of the other.
func indexLineEnd(p []byte) int {
	const size = 512
	for at := 0; at < len(p); at += size {
		block := p[at:min(at+size, len(p))]
		lf := bytes.IndexByte(block, '\n')
		if lf >= 0 {
			block = block[:lf]
		}
		if cr := bytes.IndexByte(block, '\r'); cr >= 0 {
			return at + cr
		}
		if lf >= 0 {
			return at + lf
		}
	}
	return -1
}

// indexFrom returns the first index of b from i on, or else len(p).
func indexFrom(p []byte, i int, b byte) int {
	if n := bytes.IndexByte(p[i:], b); n >= 0 {
		return i + n
	}
	return len(p)
}

// answer is to a question that the bytes so far may not settle.
type answer int

const (
	no answer = iota
	yes
	maybe
)

// undecided is the answer when the bytes ran out.
func undecided(end ending) answer {
	if end == flowing {
		return maybe
	}
	return no
}

func hasPrefix(p []byte, prefix string, end ending) answer {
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
func hasShape(p []byte, shape string, end ending) answer {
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
