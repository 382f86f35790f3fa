package bulletin

import (
	"bytes"
	"cmp"
	"strconv"
	"time"
)

// The replies of older stations: DMGD, DMRD, DHGD and DHRD, then a station, a date, a time and values.

const (
	replyWord   = len("DMGD ")
	replyLayout = "yyyy-MM-dd HH:mm"
)

func hasReplyWord(p []byte, end ending) tristate {
	for i, allowed := range [...]string{"DD", "MH", "GR", "DD", "  "} {
		if i == len(p) {
			return undecided(end)
		}
		if p[i] != allowed[0] && p[i] != allowed[1] {
			return no
		}
	}
	return yes
}

// startsReply finds the start of a reply. It also asks for a station and a date, since the command word
// alone may occur within other text.
func startsReply(p []byte, end ending) tristate {
	if found := hasReplyWord(p, end); found != yes {
		return found
	}
	i := replyWord
	for i < min(len(p), headerReach) && isWord(p[i]) {
		i++
	}
	return hasShape(p[i:], " 9999-", end)
}

// isReply tells a reply, even a broken one, from the echo of a command that asks for a range of dates.
func isReply(p []byte) bool {
	return hasReplyWord(p, finished) == yes && hasShape(p[replyWord:], "9999-", finished) == no
}

// replySum splits off the " *HH" that some collectors end the line with.
func replySum(p []byte) (summed []byte, stated int, ok bool) {
	at := len(p) - len(" *HH")
	if at < 0 || p[at] != ' ' || p[at+1] != '*' {
		return nil, 0, false
	}
	v, err := strconv.ParseUint(string(p[at+2:]), 16, 8)
	return p[:at], int(v), err == nil
}

func identifyReply(c *Cutter, p []byte) {
	if summed, stated, ok := replySum(p); ok {
		c.piece.Unended = false
		if sum := byteSum(summed) % 256; c.verify && sum != stated {
			c.fault(`bad checksum: the reply says %02X, but its bytes give %02X; if the device always sums wrongly, set checksum = "ignore"`, stated, sum)
		}
	}
	var f [5][]byte
	if split(p, ' ', f[:]) < len(f) {
		c.fault("cut off: a %s reply needs a station, a date, a time, a mask and values", p[:replyWord-1])
		return
	}
	if i := bytes.IndexFunc(p, func(r rune) bool { return r < ' ' || r > '~' }); i >= 0 && c.verify {
		c.fault("line noise: the reply holds the byte 0x%02X, which is not text", p[i])
	}
	b := &c.piece.Bulletin
	b.Station, b.Device, b.Kind = cmaStation(c, f[1]), c.intern(f[0]), surface
	if p[2] == 'R' {
		b.Kind = radiation
	}
	if b.Interval = time.Hour; p[1] == 'M' {
		b.Interval = cmp.Or(c.settings.Interval.Std(), time.Minute)
	}
	layout := replyLayout
	if len(f[3]) == len("HH:mm:ss") {
		layout = replyLayout + ":ss"
	}
	c.setTime(layout, joined(f[2], f[3]), p)
}
