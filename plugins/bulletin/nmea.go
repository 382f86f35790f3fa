package bulletin

import (
	"bytes"
	"regexp"
	"strconv"
	"sync"
)

// nmeaScanner cuts out NMEA 0183 sentences, such as "$WIMWV,214.8,R,0.1,K,A*28".
type nmeaScanner struct{}

// nmeaSentence matches what stands between the $ and the *: a talker and a type, or a P and a maker's code, and then fields.
var nmeaSentence = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:[A-Z0-9]{5},|P[A-Z0-9]{3})[^*\x00-\x1f]*$`)
})

func (nmeaScanner) scan(c *Cutter, w []byte, end ending) int {
	n, isFrame := c.markedLine(w, end, startsNMEA)
	if !isFrame {
		return n
	}
	b := &c.piece.Bulletin
	if b.Device = c.intern(w[1:3]); w[1] == 'P' {
		b.Device = "P"
	}
	if !c.verify {
		return n
	}
	fields, digits, _ := bytes.Cut(b.Body[1:], []byte("*"))
	var sum byte
	for _, b := range fields {
		sum ^= b
	}
	switch stated, err := strconv.ParseUint(string(digits), 16, 8); {
	case err != nil || len(digits) != 2:
		c.fault(`bad checksum: none ends the sentence %q; if the device never sends one, set checksum = "ignore"`, excerpt(b.Body))
	case byte(stated) != sum:
		c.fault("bad checksum: the sentence says %02X, and its bytes give %02X", stated, sum)
	case !nmeaSentence().Match(fields):
		c.fault("damaged: the sentence %q has a field that is no text, or lacks its talker and type", excerpt(b.Body))
	}
	return n
}

// startsNMEA reports whether p starts with a $ and a talker. A $ alone is common in noise.
func startsNMEA(p []byte, end ending) tristate {
	return max(hasShape(p, "$@@", end), hasShape(p, "$@9", end))
}
