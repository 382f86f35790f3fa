package bulletin

import "bytes"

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
	s.capture.identify(c, w[:n])
	return n
}
