package bulletin

import (
	"bytes"
	"regexp"
	"slices"
	"sync"
)

// wxtScanner cuts out the data messages of a Vaisala WXT, such as "0R2,Ta=13.8C,Ua=75.2P". Its other
// lines, such as settings and errors, are replies.
type wxtScanner struct{}

const wxtCRCSize = 3

var wxtFields = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^...(,[A-Z][a-z]=[-+]?\d+(\.\d+)?[A-Za-z#]|,Id=[ -+\--~]*)+$`)
})

func (wxtScanner) scan(c *Cutter, w []byte, end ending) int {
	n, isFrame := c.markedLine(w, end, startsWXT)
	if !isFrame {
		return n
	}
	message := c.piece.Bulletin.Body
	c.piece.Bulletin.Device = c.intern(message[:1])
	switch {
	case !c.verify:
	case message[1] == 'r' && hasWXTCRC(message):
	// A small r announces a CRC, and one wrong bit makes it the R of a message that has none.
	case message[1] == 'r', hasWXTCRC(slices.Concat(message[:1], []byte("r"), message[2:])):
		c.fault("bad checksum: the message %q does not end in its CRC", excerpt(message))
	case !wxtFields().Match(message):
		c.fault("damaged: the message %q has a field that is no name, number and unit", excerpt(message))
	}
	return n
}

// startsWXT reports whether p starts with an address and the id of a data message.
func startsWXT(p []byte, end ending) tristate {
	if !isWord(p[0]) {
		return no
	}
	return max(hasShape(p[1:], "R9,", end), hasShape(p[1:], "r9,", end))
}

func hasWXTCRC(message []byte) bool {
	n := len(message) - wxtCRCSize
	return bytes.Equal(message[n:], wxtCRC(message[:n]))
}

// wxtCRC returns the CRC-16 of text as three characters, which hold 4, 6 and 6 of its bits.
func wxtCRC(text []byte) []byte {
	var crc uint16
	for _, b := range text {
		crc ^= uint16(b)
		for range 8 {
			crc = crc>>1 ^ 0xA001*(crc&1)
		}
	}
	return []byte{0x40 | byte(crc>>12), 0x40 | byte(crc>>6)&0x3f, 0x40 | byte(crc)&0x3f}
}

// WXTRequest adds the CRC to a request for data that needs one and has none, such as "0r2". It returns
// any other line as it is.
func WXTRequest(line string) string {
	if len(line) >= 2 && line[1] == 'r' && (len(line) == 2 || len(line) == 3 && isDigit(line[2])) {
		return line + string(wxtCRC([]byte(line)))
	}
	return line
}
