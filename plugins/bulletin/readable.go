package bulletin

import (
	"math/bits"
	"slices"
	"unicode/utf8"
)

// Readable reports whether at least three quarters of the bytes are text: ASCII, the markers around frames,
// or Chinese in UTF-8 or GBK. What is read at a wrong baud rate mostly is not.
func Readable(p []byte) bool {
	const etx = 3
	odd := 0
	for i := 0; i < len(p); i++ {
		switch r, size := utf8.DecodeRune(p[i:]); {
		case size > 1:
			i += size - 1
		case isCommonGBK(p[i:]):
			i++
		case r == 0, r > '~', r > etx && r < ' ' && r != '\t' && r != '\r' && r != '\n':
			odd++
		}
	}
	return 4*odd <= len(p) && !hasParityBits(p)
}

// hasParityBits reports whether p is seven-bit bytes with their parity, read as eight. Those can look like Chinese.
func hasParityBits(p []byte) bool {
	const convincing = 12
	return len(p) >= convincing && slices.Max(p) > 0x7f &&
		!slices.ContainsFunc(p, func(b byte) bool { return bits.OnesCount8(b^p[0])%2 == 1 })
}

// isCommonGBK reports whether p starts with one of GBK's signs or common characters. A wrong baud rate
// gives many of the others.
func isCommonGBK(p []byte) bool {
	return len(p) > 1 && 0xa1 <= p[0] && p[0] <= 0xd7 && 0xa1 <= p[1] && p[1] <= 0xfe
}
