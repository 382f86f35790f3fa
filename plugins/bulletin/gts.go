package bulletin

import (
	"bytes"
	"strconv"
)

const (
	soh = 0x01
	etx = 0x03

	headingReach = 40 // how much of a line is looked at for a heading
)

// gtsScanner finds WMO bulletins: SOH to ETX, ZCZC to NNNN, or from one heading to the next.
type gtsScanner struct {
	opening opening
	heading heading
	broken  string // what is wrong with a BUFR or GRIB message inside
	tail    int    // where the last such message ends

	// What the wrapper before the bulletin said.
	until    int64 // the stream offset at which the bulletin ends
	numbered bool  // a line with a sequence number stood before the bulletin

	runs  []dayRun
	found func(dayTime) // when reading ahead, it is given each heading's time, and nothing is dated
}

// opening is what a bulletin starts with, which decides what ends it.
type opening int

const (
	bySOH opening = iota
	byZCZC
	byHeading
	byNothing
)

// heading is "TTAAii CCCC YYGGgg[ BBB]", copied out of the stream. Real ones may lack digits of ii,
// end the time in Z, or carry further words.
type heading struct {
	name string // TTAAii CCCC; empty if there is no heading
	time dayTime
	bbb  string
}

func (h heading) found() bool { return h.name != "" }

// parseHeading reads a line without its line end.
func parseHeading(line []byte) (h heading) {
	var upper [headingReach]byte
	rest := upper[:copy(upper[:], line)]
	for i, b := range rest {
		if 'a' <= b && b <= 'z' {
			rest[i] -= 'a' - 'A'
		} else if isBlank(b) {
			rest[i] = ' '
		}
	}
	word := func() (w []byte) {
		w, rest, _ = bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
		return w
	}
	kind := word()
	if hasShape(kind, "@@@@", finished) == no || len(kind) > len("TTAAii") || countDigits(kind[4:]) < len(kind[4:]) {
		return h
	}
	centre, stamp := word(), bytes.TrimSuffix(word(), []byte("Z"))
	if len(centre) != 4 || hasShape(centre, "@", finished) == no || countDigits(stamp) == 0 {
		return h
	}
	if len(stamp) == len(h.time) && countDigits(stamp) == len(stamp) {
		h.time = dayTime(stamp)
	} else if len(kind) < len("TTAAii") {
		return h
	} // Otherwise it is a heading with a damaged time, whose text must not join the bulletin before it.
	if bbb := word(); len(bbb) == 3 && hasShape(bbb, "@@@", finished) == yes && string(bbb) != "NIL" {
		h.bbb = string(bbb)
	}
	h.name = string(kind) + " " + string(centre)
	return h
}

// isBlank finds what may stand around a heading's words: a space of any kind, padding, or a BOM.
func isBlank(b byte) bool { return b == ' ' || b == '\t' || b == 0 || b > '~' }

// wrapper returns the size of the length field at the start of p, and the length that it gives. WMO's
// accumulated files have one before each bulletin, and so have NOAA's.
func wrapper(p []byte, end ending) (size, length int, found tristate) {
	for _, form := range [...]struct {
		shape    string
		from, to int
	}{{"0099999900", 0, 8}, {"0099999901", 0, 8}, {"****9999999999****", 4, 14}, {"####999999999####", 7, 13}} {
		switch size = len(form.shape); hasShape(p, form.shape, end) {
		case maybe:
			return 0, 0, maybe
		case yes:
			length, _ = strconv.Atoi(string(p[form.from:form.to])) // they are digits
			return size, length, yes
		}
	}
	return 0, 0, no
}

// isSequence reports whether a line is a sequence number.
func isSequence(line []byte) bool {
	n := countDigits(line)
	return 3 <= n && n <= 5 && len(bytes.TrimRight(line, " ")) == n
}

// lineStart is what stands at the start of a line.
type lineStart int

const (
	plainLine lineStart = iota
	unknownLine
	zczcLine
	nnnnLine
	messageLine
	headingLine
	wrapperLine
)

func classifyLine(p []byte, end ending) (lineStart, heading) {
	if len(p) > 0 && (p[0] == '0' || p[0] == '*' || p[0] == '#') {
		_, _, found := wrapper(p, end)
		return [...]lineStart{no: plainLine, yes: wrapperLine, maybe: unknownLine}[found], heading{}
	}
	if len(p) > 0 && !isBlank(p[0]) && (!isWord(p[0]) || isDigit(p[0])) {
		return plainLine, heading{}
	}
	if len(p) >= 4 {
		switch word := p[:4]; {
		case bytes.EqualFold(word, []byte("NNNN")):
			return nnnnLine, heading{}
		case bytes.EqualFold(word, []byte("ZCZC")):
			return zczcLine, heading{}
		}
	}
	switch max(startsBUFR(p, end), startsGRIB(p, end)) { // At least one of the two is no, which is the least value.
	case yes:
		return messageLine, heading{}
	case maybe:
		return unknownLine, heading{}
	}
	line := p[:min(len(p), headingReach+1)]
	if i := bytes.IndexAny(line, "\r\n\x01\x03"); i >= 0 {
		line = line[:i]
	} else if len(line) <= headingReach && end == ongoing {
		return unknownLine, heading{}
	}
	if h := parseHeading(line); h.found() {
		return headingLine, h
	}
	return plainLine, heading{}
}

var gtsStops = [256]bool{'\r': true, '\n': true, soh: true, etx: true, '=': true}

func (s *gtsScanner) scan(c *Cutter, w []byte, end ending) int {
	if c.seen == 0 && !s.open(w, end) {
		return 0
	}
	if size, length, found := wrapper(w, end); found == yes {
		s.until = c.offset + int64(size+length)
		if w[0] != '0' {
			s.until++ // the line end after it is not counted
		}
		return c.take(Filler, size)
	}
	until := int(min(s.until-c.offset, int64(len(w))))
	for i := max(c.seen, 1); i < len(w); i++ {
		switch b := w[i]; {
		case s.opening == byNothing && (b == soh || isLineEnd(b)):
			if s.numbered = isSequence(w[:i]); s.numbered {
				return c.take(Filler, i)
			}
			return c.stray(w[:i])
		case s.opening == byNothing:
			continue
		case b == etx:
			return s.close(c, w[:i+1], s.opening != byZCZC)
		case b == soh:
			return s.close(c, w[:i], s.opening == byHeading)
		case !gtsStops[w[i-1]] && i != s.tail && i != until || isLineEnd(b):
			continue
		}
		switch line, h := classifyLine(w[i:], end); {
		case line == unknownLine:
			c.seen = i
			return 0
		case line == wrapperLine && (w[i] != '0' || i == until || s.isComplete(w[:i])):
			return s.close(c, w[:i], s.opening == byHeading && (i == until || s.isComplete(w[:i])))
		case !gtsStops[w[i-1]] && i != s.tail:
			// The wrapper's length is wrong, and leads into the middle of a line.
		case line == nnnnLine && s.opening != bySOH:
			return s.close(c, w[:i+4], true)
		case line == zczcLine && s.opening != bySOH, line == headingLine && s.opening == byHeading:
			return s.close(c, s.trimSequence(w[:i]), s.opening == byHeading)
		case line == headingLine && !s.heading.found():
			s.heading = h
		case line == messageLine:
			// Binary data may hold any marker, so it is passed over by its length.
			switch n, problem := measureMessage(w[i:], c.source.Limit-i, end); {
			case problem != "":
				s.broken = problem
			case n == 0:
				c.seen = i
				return 0
			default:
				s.tail = i + n
				i += n - 1
			}
		}
	}
	if c.seen = len(w); end == ongoing {
		return 0
	}
	if s.opening == byNothing {
		return c.stray(w)
	}
	if s.numbered {
		w = s.trimSequence(w)
	}
	c.piece.Unended = len(bytes.TrimRight(w, padding)) != s.tail
	short := s.until > c.offset+int64(len(w)+len("\r\r\n"))
	return s.close(c, w, s.opening == byHeading && (end == finished && !short || s.isComplete(w)))
}

// isComplete reports whether a bulletin ends as a report or a BUFR message does.
func (s *gtsScanner) isComplete(p []byte) bool {
	p = bytes.TrimRight(p, padding)
	return len(p) == s.tail || bytes.HasSuffix(p, []byte("="))
}

// trimSequence leaves out the next bulletin's sequence number. A group of data has five digits too, so a
// number is left out only if two of these hold: the bulletin before it is complete, it has three digits,
// and this bulletin had a number too.
func (s *gtsScanner) trimSequence(p []byte) []byte {
	p = bytes.TrimRight(p, padding)
	at := max(bytes.LastIndexAny(p, "\r\n=")+1, s.tail)
	complete, three := s.isComplete(p[:at]), len(p)-at == 3
	if at > 0 && isSequence(p[at:]) && (complete && three || s.numbered && (complete || three)) {
		return p[:at]
	}
	return p
}

func (s *gtsScanner) open(w []byte, end ending) bool {
	s.opening, s.heading, s.broken, s.tail = byNothing, heading{}, "", 0
	switch line, h := classifyLine(w, end); {
	case w[0] == soh:
		s.opening = bySOH
	case line == unknownLine:
		return false
	case line == zczcLine:
		s.opening = byZCZC
	case line == headingLine:
		s.opening, s.heading = byHeading, h
	}
	return true
}

func (s *gtsScanner) close(c *Cutter, p []byte, whole bool) int {
	p = bytes.TrimRight(p, padding)
	switch {
	case s.broken != "":
		c.fault("%s", s.broken)
	case s.tail == 0 && isBinary(p):
		c.fault("the bulletin holds binary data other than BUFR and GRIB, whose end cannot be found; only its start is kept: send such files whole")
	case !whole:
		c.fault("cut off: the bulletin stops after %d bytes, before its closing %s", len(p), [...]string{"ETX", "NNNN", "="}[s.opening])
	case !s.heading.found():
		c.fault("the bulletin has no heading of the form TTAAii CCCC YYGGgg")
	case s.opening == byHeading && !bytes.ContainsAny(p, lineEnds) && !s.isComplete(p):
		c.fault("cut off: nothing follows the heading %q", p)
	}
	c.piece.Bulletin.Product, c.piece.Bulletin.Correction = s.heading.name, s.heading.bbb
	switch d := s.heading.time; {
	case !s.heading.found():
	case !d.valid():
		c.fault("impossible date: the heading of %q gives no day, hour and minute", excerpt(p))
	case s.found != nil:
		s.found(d)
	default:
		c.piece.Bulletin.Observed = s.dateHeading(c, d)
	}
	s.until, s.numbered = 0, false
	return len(p)
}

// isBinary reports whether a bulletin holds binary data, in which any byte may look like a marker. A few
// control characters do not count, since text from a teleprinter line has them too.
func isBinary(p []byte) bool {
	const gribTag, fewest, share = "\nGRIB", 4, 32
	if _, rest, _ := bytes.Cut(p, []byte(gribTag)); len(rest) > 0 && rest[0] < ' ' && !isLineEnd(rest[0]) {
		return true
	}
	odd := 0
	for _, b := range p {
		if b < ' ' && !gtsStops[b] && b != '\t' {
			odd++
		}
	}
	return odd >= max(fewest, len(p)/share)
}
