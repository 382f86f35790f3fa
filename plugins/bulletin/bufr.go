package bulletin

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"stationgate/plugins"
)

const (
	bufrTag      = "BUFR"
	bufrEnd      = "7777"
	bufrSection0 = 8
	gribSection0 = 16
	bufrShortest = bufrSection0 + 17 + len(bufrEnd)
)

// bufrScanner finds BUFR messages, bare or inside whatever wraps them.
type bufrScanner struct {
	heading heading // the one that stands before the next message
}

// startsBUFR finds a BUFR message of edition 2 to 4.
func startsBUFR(p []byte, end ending) tristate {
	return startsMessage(p, bufrTag, bufrSection0, 2, 4, end)
}

// startsGRIB finds a GRIB message of edition 1 or 2, which is framed much as BUFR is.
func startsGRIB(p []byte, end ending) tristate {
	return startsMessage(p, "GRIB", gribSection0, 1, 2, end)
}

func startsMessage(p []byte, tag string, section0 int, oldest, newest byte, end ending) tristate {
	switch found := hasPrefix(p, tag, end); {
	case found != yes:
		return found
	case len(p) < section0:
		return undecided(end)
	case p[7] < oldest || p[7] > newest: // The eighth byte is the edition.
		return no
	}
	return yes
}

// measureMessage returns the length of the BUFR or GRIB message at the start of p, or why it is damaged.
// It returns neither if more bytes are needed.
func measureMessage(p []byte, limit int, end ending) (n int, problem string) {
	if n = int(p[4])<<16 | int(p[5])<<8 | int(p[6]); p[0] == 'G' && p[7] == 2 {
		n = int(min(binary.BigEndian.Uint64(p[8:]), math.MaxInt32))
	}
	switch {
	case n > limit:
		return 0, fmt.Sprintf("the %s message claims %d bytes, which is over the limit of %v", p[:4], n, plugins.Size(max(limit, 0)))
	case n < bufrShortest:
		return 0, fmt.Sprintf("the %s message claims %d bytes, too few to be one", p[:4], n)
	case n > len(p) && end == ongoing:
		return 0, ""
	case n > len(p) || string(p[n-len(bufrEnd):n]) != bufrEnd:
		return 0, fmt.Sprintf("cut off or damaged: the %s message claims %d bytes, but no 7777 ends them", p[:4], n)
	}
	return n, ""
}

// nextBUFR finds the first message at or after from. With maybe, the index is where to look again.
func nextBUFR(w []byte, from int, end ending) (int, tristate) {
	for ; from < len(w); from++ {
		if found := startsBUFR(w[from:], end); found != no {
			return from, found
		}
	}
	return len(w), undecided(end)
}

func (s *bufrScanner) scan(c *Cutter, w []byte, end ending) int {
	starts, problem := startsBUFR(w, end), ""
	if starts == maybe {
		return 0
	}
	if starts == yes {
		var n int
		if n, problem = measureMessage(w, c.source.Limit, end); problem == "" {
			if n > 0 {
				s.identify(c, w[:n])
			}
			return n
		}
	}
	n, found := nextBUFR(w, max(c.seen, 1), end)
	if found == maybe {
		c.seen = n
		return 0
	}
	if s.heading = (heading{}); problem != "" {
		c.fault("%s", problem)
		return n
	}
	wrapping := bytes.TrimRight(w[:n], padding)
	s.heading = parseHeading(wrapping[bytes.LastIndexAny(wrapping, lineEnds)+1:])
	const longestWrapping = 128
	if len(wrapping) > longestWrapping {
		return c.take(Noise, n)
	}
	return c.take(Filler, n)
}

func (s *bufrScanner) identify(c *Cutter, p []byte) {
	b, section := &c.piece.Bulletin, p[bufrSection0:]
	b.Product, b.Correction, s.heading = s.heading.name, s.heading.bbb, heading{}
	var update, year, second int
	var rest []byte
	if p[7] == 4 {
		if len(section) < 22 {
			c.fault("the BUFR message is too short to hold its section 1")
			return
		}
		update, year, rest, second = int(section[8]), int(section[15])<<8|int(section[16]), section[17:], int(section[21])
		if year < 100 { // as some encoders still write it
			year = fullYear(year)
		}
	} else {
		// The year of the century: 100 is 2000, and some encoders count on from there.
		update, year, rest = int(section[6]), fullYear(int(section[12])%100), section[13:]
	}
	var ok bool
	if b.Observed, ok = date(year, int(rest[0]), int(rest[1]), int(rest[2]), int(rest[3]), second); !ok {
		c.fault("impossible date: section 1 of the BUFR message says %04d-%02d-%02d %02d:%02d:%02d", year, rest[0], rest[1], rest[2], rest[3], second)
	}
	if update > 0 && b.Product == "" && c.fromName.Correction == "" {
		b.Correction = fmt.Sprintf("CC%c", min('A'+update-1, 'X'))
	}
}
