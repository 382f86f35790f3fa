package bulletin

import "bytes"

// markedLine scans a format whose frames are lines with a mark at the start. It returns the length of the
// piece at the start of w, or 0 to wait. A piece ends at a line end or at the next mark, so that neither
// noise nor half a frame spoils the frame that follows. starts reports whether its bytes begin with a mark.
func (c *Cutter) markedLine(w []byte, end ending, starts func([]byte, ending) tristate) (n int, isFrame bool) {
	next := no
	for n = max(c.seen, 1); n < len(w) && !isLineEnd(w[n]); n++ {
		if next = starts(w[n:], end); next != no {
			break
		}
	}
	switch {
	case next == maybe, n == len(w) && end == ongoing:
		c.seen = n
		return 0, false
	case starts(w[:n], finished) == no:
		return c.stray(w[:n]), false
	case next == yes:
		c.fault("cut off: another frame began before the end of the line")
	case n == len(w):
		c.unended(end)
	}
	c.piece.Bulletin.Body = bytes.TrimRight(w[:n], " \t")
	return n, true
}
