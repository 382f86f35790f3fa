package bulletin

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"time"

	"stationgate/plugins"
)

// cmaScanner finds BG frames, DATADICK frames and DMGD replies, among other text and noise.
type cmaScanner struct {
	replied int // how many of the lines that trail a DMGD reply may still come
}

const (
	bgTag       = "BG,"
	dataTag     = "DATADICK,"
	heartbeat   = "XT,"
	cmaEnd      = ",ED"
	headerReach = 96 // a header's fields all stand within this many bytes of its tag
)

func (s *cmaScanner) scan(c *Cutter, w []byte, end ending) int {
	n := cmaExtent(c, w, end)
	if n == 0 {
		return 0
	}
	p := bytes.TrimRight(w[:n], padding)
	replied := s.replied
	s.replied = 0
	switch tag := dataStart(p); {
	case bytes.HasPrefix(p, []byte(bgTag)):
		identifyBG(c, p)
	case tag >= 0:
		identifyData(c, p, tag)
	case isReply(p):
		s.replied = 2
		if p = bytes.TrimSuffix(p, []byte(">")); n == len(w) || !isLineEnd(w[n]) {
			c.piece.Unended = n == len(w)
			if _, _, summed := replySum(p); !summed && (n < len(w) || end != finished) {
				c.fault("cut off: the reply stops before the end of its line")
			}
		}
		identifyReply(c, p)
	case bytes.HasPrefix(p, []byte(heartbeat)), bytes.HasPrefix(p, []byte("$LOGIN,")):
		return c.take(Filler, len(p))
	case replied > 0 && (string(p) == "T" || len(p) == 3 && p[0] == '*'):
		s.replied = replied - 1
		return c.take(Filler, len(p))
	case bytes.HasSuffix(p, []byte(cmaEnd)):
		var f [8][]byte
		if split(p, ',', f[:]); c.overrun || !slices.ContainsFunc([][]byte{f[3], f[6], f[7]}, isDeviceType) {
			return c.take(Noise, len(p)) // the tail of a frame, which must not pass for a reply
		}
		c.fault("damaged: the frame starts with %q in place of BG", excerpt(f[0]))
	default:
		return c.stray(p)
	}
	return len(p)
}

// cmaExtent finds where the piece at the start of w ends: at a line end, after ED, or before the next frame.
func cmaExtent(c *Cutter, w []byte, end ending) int {
	for i := max(c.seen, 1); i < len(w); i++ {
		if !mayEndFrame[w[i]] {
			continue
		}
		found, at := no, i
		switch w[i] {
		case '\r', '\n':
			return i
		case 'E':
			if w[i-1] == ',' {
				found, at = endsFrame(w[i:], end), i+2
			}
		case 'B':
			found = startsBG(w[i:], end)
		case 'D':
			if found = startsReply(w[i:], end); found == no {
				found, at = startsData(w, i, end)
			}
		}
		if found == maybe {
			c.seen = i
			return 0
		}
		if found == yes && at > 0 {
			return at
		}
	}
	if c.seen = len(w); end == ongoing {
		return 0
	}
	return len(w)
}

// mayEndFrame has the bytes at which cmaExtent has to look more closely.
var mayEndFrame = [256]bool{'\r': true, '\n': true, 'E': true, 'B': true, 'D': true}

// endsFrame tells the closing ED from an element whose name starts with those letters.
func endsFrame(p []byte, end ending) tristate {
	if found := hasPrefix(p, "ED", end); found != yes {
		return found
	}
	switch startsReply(p[1:], end) { // The D may start a reply, after a frame that was cut off at an E.
	case yes:
		return no
	case maybe:
		return maybe
	}
	for i := 2; i < headerReach; i++ {
		switch {
		case i == len(p) && end == ongoing:
			return maybe
		case i == len(p):
			return yes
		case p[i] == ',' && string(p[2:i+1]) != heartbeat:
			return no
		case !isWord(p[i]):
			return yes
		}
	}
	return yes
}

// field returns the bounds of the nth comma-separated field of a header, with its closing comma.
func field(p []byte, n int, end ending) (from, to int, found tristate) {
	for i, b := range p[:min(len(p), headerReach)] {
		if isLineEnd(b) {
			return 0, 0, no
		}
		if b == ',' {
			if n--; n < 0 {
				return from, i + 1, yes
			}
			from = i + 1
		}
	}
	if len(p) >= headerReach {
		return 0, 0, no
	}
	return 0, 0, undecided(end)
}

// startsBG finds the start of a BG frame. It also asks for a device type at its place in the header,
// since the name of an element may end in BG too.
func startsBG(p []byte, end ending) tristate {
	if found := hasPrefix(p, bgTag, end); found != yes {
		return found
	}
	for _, index := range [...]int{3, 6, 7} {
		from, to, found := field(p, index, end)
		if found != yes {
			return found
		}
		// Were another tag nearer to the device type, the frame would start there.
		if isDeviceType(p[from:to-1]) && !bytes.Contains(p[1:from], []byte(bgTag)) {
			return yes
		}
	}
	return no
}

func isDeviceType(p []byte) bool { return len(p) == 4 && hasShape(p, "Y@@@", finished) == yes }

// startsData finds a DATADICK tag at w[i], and backs up over the station id and $ that may precede it.
func startsData(w []byte, i int, end ending) (tristate, int) {
	if found := hasPrefix(w[i:], dataTag, end); found != yes {
		return found, i
	}
	from, to, found := field(w[i:], 2, end)
	if found == maybe {
		return maybe, i
	}
	before := w[:i]
	if found == yes {
		before = bytes.TrimSuffix(before, w[i+from:i+to-1])
	}
	return yes, len(bytes.TrimSuffix(before, []byte("$")))
}

// dataStart returns where the DATADICK tag stands in a piece that is such a frame, or -1.
func dataStart(p []byte) int {
	if bytes.HasPrefix(p, []byte(bgTag)) {
		return -1
	}
	return bytes.Index(p[:min(len(p), headerReach+len(dataTag))], []byte(dataTag))
}

// split fills fields with the first fields of p, and returns how many were complete.
func split(p []byte, separator byte, fields [][]byte) int {
	n, from := 0, 0
	for i := 0; i < len(p) && n < len(fields); i++ {
		if p[i] == separator {
			fields[n], n, from = p[from:i], n+1, i+1
		}
	}
	return n
}

func identifyBG(c *Cutter, p []byte) {
	verifyCMA(c, p, 0)
	var f [11][]byte
	n := split(p, ',', f[:])
	var at, station int
	switch {
	case isDeviceType(f[3]):
		at, station = 3, 1
	case isDeviceType(f[6]):
		at, station = 6, 1
	case isDeviceType(f[7]):
		at, station = 7, 2
	}
	if at == 0 || n <= at+3 {
		c.fault("the header fits no BG layout: no device type (Y and three letters), number, time and frame id where they belong")
		return
	}
	b := &c.piece.Bulletin
	b.Station, b.Device, b.Product = cmaStation(c, f[station]), c.intern(joined(f[at], f[at+1])), c.intern(f[at+3])
	b.Kind = surface
	if t := string(f[at]); t == "YROS" || t == "YTRS" {
		b.Kind = radiation
	}
	switch id, err := strconv.Atoi(b.Product); {
	case err != nil || id < 0 || id > 183 || id%100 > 83:
		b.Kind = plugins.Other
	case id%100 <= 60:
		b.Interval = time.Duration(id%100) * time.Minute
	default:
		b.Interval = time.Duration(id%100-59) * time.Hour
	}
	c.setTime(compactLayout, f[at+2], p)
}

// joined returns two neighbouring fields with the separator between them.
func joined(first, second []byte) []byte { return first[:len(first)+1+len(second)] }

// identifyData reads a DATADICK frame whose tag is at p[tag].
func identifyData(c *Cutter, p []byte, tag int) {
	optional := 0
	if p[0] == '$' { // A TCP link adds this. It is no part of the bulletin, but some devices sum it.
		p, tag, optional = p[1:], tag-1, '$'
		c.piece.Bulletin.Body = p
	}
	verifyCMA(c, p, optional)
	var f [7][]byte
	if split(p[tag:], ',', f[:]) < len(f) {
		c.fault("the DATADICK header is incomplete: it needs version, station, device type, device number, OB or ST, and time")
		return
	}
	b := &c.piece.Bulletin
	b.Station, b.Device, b.Product = cmaStation(c, f[2]), c.intern(joined(f[3], f[4])), c.intern(f[5])
	switch b.Product {
	case "OB":
		b.Kind, b.Interval = surface, cmp.Or(c.settings.Interval.Std(), time.Minute)
	case "ST":
		b.Kind = plugins.Status
	}
	c.setTime(compactLayout, f[6], p)
}

func cmaStation(c *Cutter, id []byte) string {
	for _, b := range id {
		if !isWord(b) && b != '-' {
			c.fault("the station id %q holds more than letters and digits: set it on the device", excerpt(id))
			return ""
		}
	}
	return c.intern(id)
}

// verifyCMA checks a frame's end and its checksum. A checksum that is too high by optional passes too.
func verifyCMA(c *Cutter, p []byte, optional int) {
	rest, closed := bytes.CutSuffix(p, []byte(cmaEnd))
	if !closed {
		c.fault("cut off: the frame stops after %d bytes, before its closing ED", len(p))
		return
	}
	if !c.verify {
		return
	}
	comma := bytes.LastIndexByte(rest, ',') + 1
	sum, stated := byteSum(rest[:comma]), rest[comma:]
	// One make of device states the whole sum, rather than its last four digits.
	if v, err := strconv.ParseUint(string(stated), 10, 31); err == nil {
		for _, s := range [...]int{sum, sum + optional} {
			if int(v) == s || int(v) == s%10000 {
				return
			}
		}
	}
	c.fault(`bad checksum: the frame says %q, but its bytes give %04d; if the device always sums wrongly, set checksum = "ignore"`, excerpt(stated), sum%10000)
}

func byteSum(p []byte) (sum int) {
	for _, b := range p {
		sum += int(b)
	}
	return sum
}
