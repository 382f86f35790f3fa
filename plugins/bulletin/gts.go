package bulletin

import (
	"bytes"
	"time"
)

const (
	soh = 0x01
	etx = 0x03

	headingReach = 40 // the longest line that can be a heading
)

// gtsScanner finds WMO bulletins: SOH to ETX, ZCZC to NNNN, or from one heading to the next.
type gtsScanner struct {
	opening opening
	heading heading
	broken  string // what is wrong with a BUFR message inside
	tail    int    // where the last BUFR message inside ends
}

type opening int

const (
	bySOH opening = iota
	byZCZC
	byHeading
	byNothing
)

// heading is "TTAAii CCCC YYGGgg[ BBB]", copied out of the stream.
type heading struct {
	found bool
	name  [len("TTAAii CCCC")]byte
	time  [len("YYGGgg")]byte
	bbb   [3]byte
}

// parseHeading reads a line without its line end.
func parseHeading(line []byte) (h heading) {
	line = bytes.Trim(line, " \t")
	if len(line) < len("TTAAii CCCC YYGGgg") || len(line) > headingReach || line[6] != ' ' {
		return h
	}
	var upper [headingReach]byte
	for i, b := range line {
		if upper[i] = b; 'a' <= b && b <= 'z' {
			upper[i] -= 'a' - 'A'
		}
	}
	p := upper[:len(line)]
	if hasShape(p, "@@@@99 @", finished) == no || hasShape(p[len(h.name):], " 999999", finished) == no {
		return h
	}
	switch rest := p[len(h.name)+1+len(h.time):]; {
	case len(rest) == 4 && hasShape(rest, " @@@", finished) == yes:
		copy(h.bbb[:], rest[1:])
	case len(rest) > 0:
		return h
	}
	copy(h.name[:], p)
	copy(h.time[:], p[len(h.name)+1:])
	h.found = true
	return h
}

func (h *heading) label(c *Cutter) {
	if b := &c.piece.Bulletin; h.found {
		if b.Product = c.word(h.name[:]); h.bbb[0] != 0 {
			b.Correction = c.word(h.bbb[:])
		}
	}
}

// nearestDate completes YYGGgg with the month that brings it nearest to a reference.
func nearestDate(stamp []byte, near time.Time) (best time.Time, found bool) {
	two := func(i int) int { return int(stamp[i]-'0')*10 + int(stamp[i+1]-'0') }
	year, month, _ := near.UTC().Date()
	for months := year*12 + int(month) - 2; months <= year*12+int(month); months++ {
		t, ok := date(months/12, months%12+1, two(0), two(2), two(4), 0)
		if ok && (!found || t.Sub(near).Abs() < best.Sub(near).Abs()) {
			best, found = t, true
		}
	}
	return best, found
}

// lineStart is what stands at the start of a line.
type lineStart int

const (
	plainLine lineStart = iota
	unknownLine
	zczcLine
	nnnnLine
	bufrLine
	headingLine
)

func classifyLine(p []byte, end ending) (lineStart, heading) {
	if len(p) > 0 && (!isWord(p[0]) || isDigit(p[0])) {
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
	switch startsBUFR(p, end) {
	case yes:
		return bufrLine, heading{}
	case maybe:
		return unknownLine, heading{}
	case no:
	}
	line := p[:min(len(p), headingReach+1)]
	if i := bytes.IndexAny(line, "\r\n\x01\x03"); i >= 0 {
		line = line[:i]
	} else if len(line) <= headingReach && end == flowing {
		return unknownLine, heading{}
	}
	if h := parseHeading(line); h.found {
		return headingLine, h
	}
	return plainLine, heading{}
}

var gtsStops = [256]bool{'\r': true, '\n': true, soh: true, etx: true, '=': true}

func (s *gtsScanner) scan(c *Cutter, w []byte, end ending) int {
	if c.seen == 0 && !s.open(w, end) {
		return 0
	}
	for i := max(c.seen, 1); i < len(w); i++ {
		switch b := w[i]; {
		case s.opening == byNothing && (b == soh || isLineEnd(b)):
			return c.stray(w[:i])
		case s.opening == byNothing:
			continue
		case b == etx:
			return s.close(c, w[:i+1], s.opening != byZCZC)
		case b == soh:
			return s.close(c, w[:i], s.opening == byHeading)
		case !gtsStops[w[i-1]] || isLineEnd(b):
			continue
		}
		switch line, h := classifyLine(w[i:], end); {
		case line == unknownLine:
			c.seen = i
			return 0
		case line == nnnnLine && s.opening != bySOH:
			return s.close(c, w[:i+4], true)
		case line == zczcLine && s.opening != bySOH, line == headingLine && s.opening == byHeading:
			return s.close(c, w[:i], s.opening == byHeading)
		case line == headingLine && !s.heading.found:
			s.heading = h
		case line == bufrLine:
			// Binary data may hold any marker, so it is passed over by its length.
			switch n, problem := measureBUFR(w[i:], c.source.Limit-i, end); {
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
	if c.seen = len(w); end == flowing {
		return 0
	}
	if s.opening == byNothing {
		return c.stray(w)
	}
	p := bytes.TrimRight(w, padding)
	c.piece.Unended = len(p) != s.tail
	return s.close(c, w, s.opening == byHeading && (end == finished || len(p) == s.tail || p[len(p)-1] == '='))
}

func (s *gtsScanner) open(w []byte, end ending) bool {
	*s = gtsScanner{opening: byNothing}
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
		c.fault("the bulletin holds binary data other than BUFR, such as GRIB, whose end cannot be found; only its start is kept: send such files whole")
	case !whole:
		c.fault("cut off: the bulletin stops after %d bytes, before its closing %s", len(p), [...]string{"ETX", "NNNN", "="}[s.opening])
	case !s.heading.found:
		c.fault("the bulletin has no heading of the form TTAAii CCCC YYGGgg")
	case s.opening == byHeading && indexLineEnd(p) < 0:
		c.fault("cut off: nothing follows the heading %q", p)
	}
	if s.heading.label(c); s.heading.found {
		near := c.named.Observed
		if near.IsZero() {
			near = c.reference()
		}
		var ok bool
		if c.piece.Bulletin.Observed, ok = nearestDate(s.heading.time[:], near); !ok {
			c.fault("impossible date: %q in the heading is no day, hour and minute", s.heading.time[:])
		}
	}
	return len(p)
}

// isBinary reports whether a bulletin holds data in which any byte may pass for a marker.
// Text from a teleprinter line has the odd control character too.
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
