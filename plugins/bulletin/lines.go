package bulletin

import (
	"bytes"
	"unicode/utf8"
)

// linesScanner takes each line as a bulletin.
type linesScanner struct {
	capture *capture
}

func (s linesScanner) scan(c *Cutter, w []byte, end ending) int {
	n := c.line(w, end)
	switch {
	case n == 0 || c.overrun:
		return c.take(Noise, n)
	case len(bytes.TrimLeft(w[:n], padding)) == 0:
		return c.take(Filler, n)
	case n == len(w):
		c.unended(end)
	}
	if c.verify && !isText(w[:n]) {
		c.fault(`the line %q is not text: check the baud rate, or that the file is not UTF-16; if it is sound, set checksum = "ignore"`, excerpt(w[:n]))
	}
	s.capture.identify(c, w[:n])
	return n
}

// isText allows the odd control character, and the odd degree sign in an old code page.
func isText(p []byte) bool {
	if bytes.IndexByte(p, 0) >= 0 {
		return false
	}
	if utf8.Valid(p) {
		return true
	}
	odd := 0
	for _, b := range p {
		if b < ' ' || b > '~' {
			odd++
		}
	}
	return 2*odd < len(p)
}
