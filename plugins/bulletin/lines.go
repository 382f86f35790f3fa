package bulletin

import (
	"bytes"
	"hash/crc32"
	"regexp"
	"slices"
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
	b := &c.piece.Bulletin
	if c.verify && !isText(w[:n]) {
		cause := "the baud rate"
		if c.source.isFile() {
			cause = "that the file is not UTF-16 or compressed"
		}
		c.fault(`the line %q is not text: check %s; if it is sound, set checksum = "ignore"`, excerpt(w[:n]), cause)
	}
	sound := b.Fault == ""
	if s.capture.identify(c, w[:n]); sound && b.Fault != "" && c.source.isFile() && c.isRemark(w[:n]) {
		return c.take(Filler, n)
	}
	c.pastTitles = c.pastTitles || b.Fault == ""
	return n
}

var (
	comment = regexp.MustCompile(`^\s*(?:#+|//)(?:\s|\D*$|\pL{3})|^[\s,;"]*$`)
	// number finds a field that starts with a number, or a word that is one.
	number = regexp.MustCompile(`(?:^|[,;=:|\t])[\s"]*[-+.]?\d|\s[-+]?\d[\d.]*(?:\s|$)`)
)

// isRemark reports whether a file's line that the pattern cannot read is no reading: a comment, an
// empty row, or a title line. A title has no number, and stands before the first row or repeats one that did.
func (c *Cutter) isRemark(line []byte) bool {
	const mostTitles = 8
	sum := crc32.ChecksumIEEE(line)
	if comment.Match(line) || slices.Contains(c.saved.Titles, sum) {
		return true
	}
	if c.pastTitles || c.piece.Unended || len(c.saved.Titles) >= mostTitles || number.Match(line) {
		return false
	}
	c.saved.Titles = append(c.saved.Titles, sum)
	return true
}

// isText allows Chinese in GBK, the odd control character, and the odd degree sign in an old code page.
func isText(p []byte) bool {
	if bytes.IndexByte(p, 0) >= 0 {
		return false
	}
	if utf8.Valid(p) {
		return true
	}
	odd := 0
	for i := 0; i < len(p); i++ {
		if b := p[i]; isCommonGBK(p[i:]) {
			i++
		} else if b < ' ' && b != '\t' || b > '~' {
			odd++
		}
	}
	return 2*odd < len(p)
}
