package bulletin

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const longestMarker = 64

// customScanner frames by a site's own markers, or by pauses.
type customScanner struct {
	start, end string
	stops      [256]bool
	lead, tail int // how many bytes of each marker are left out of the body
	capture    *capture
}

func newCustomScanner(s Settings) *customScanner {
	k := &customScanner{start: s.Start, end: s.End, capture: newCapture(s.Pattern, s.TimeLayout)}
	for _, marker := range []string{s.Start, s.End} {
		if marker != "" {
			k.stops[marker[0]] = true
		}
	}
	// STX, ETX and line ends only wrap the data, whereas a marker such as $ is a part of it.
	if !s.KeepMarkers {
		k.lead = len(s.Start) - len(strings.TrimLeftFunc(s.Start, unicode.IsControl))
		k.tail = len(s.End) - len(strings.TrimRightFunc(s.End, unicode.IsControl))
	}
	return k
}

func hasMarker(p []byte, marker string, end ending) tristate {
	if marker == "" {
		return no
	}
	return hasPrefix(p, marker, end)
}

func (s *customScanner) scan(c *Cutter, w []byte, end ending) int {
	starts := hasMarker(w, s.start, end)
	if starts == maybe {
		return 0
	}
	inside, from := starts == yes || s.start == "", 1
	if inside {
		from = len(s.start)
	}
	for i := max(c.seen, from); i < len(w); i++ {
		if !s.stops[w[i]] {
			continue
		}
		closes, opens := no, hasMarker(w[i:], s.start, end)
		if inside {
			closes = hasMarker(w[i:], s.end, end)
		}
		switch {
		case closes == yes:
			return s.frame(c, w[:i+len(s.end)], s.tail)
		case closes == maybe || opens == maybe:
			c.seen = i
			return 0
		case opens == yes:
			return s.unclosed(c, w[:i], inside)
		}
	}
	if c.seen = len(w); end == ongoing {
		return 0
	}
	c.piece.Unended = inside
	if inside && s.end != "" && strings.Trim(s.end, lineEnds) == "" && end == finished {
		return s.frame(c, w, 0)
	}
	return s.unclosed(c, w, inside)
}

// unclosed takes a piece that no end marker closed.
func (s *customScanner) unclosed(c *Cutter, p []byte, inside bool) int {
	switch {
	case len(bytes.TrimLeft(p, padding)) == 0 && (!inside || s.start == "" && s.end != ""):
		return c.take(Filler, len(p))
	case !inside:
		return c.stray(p)
	case s.end != "":
		c.fault("cut off: the frame stops after %d bytes, before its end marker %q", len(p), s.end)
	}
	return s.frame(c, p, 0)
}

func (s *customScanner) frame(c *Cutter, p []byte, tail int) int {
	body := p[s.lead : len(p)-tail]
	if c.overrun && s.start == "" {
		return c.take(Noise, len(p))
	}
	if len(body) == 0 {
		return c.take(Filler, len(p))
	}
	c.piece.Bulletin.Body = body
	s.capture.identify(c, body)
	return len(p)
}

// capture picks the station, time and device out of a frame or a file's name.
type capture struct {
	pattern *regexp.Regexp
	layout  string
}

// newCapture takes settings that have been validated. Without a pattern it returns nil.
func newCapture(pattern, layout string) *capture {
	re, err := patterns.get(pattern, regexp.Compile)
	if pattern == "" || err != nil {
		return nil
	}
	return &capture{re, cmp.Or(layout, compactLayout)}
}

func validatePattern(pattern, layout, zone string, withValues bool) error {
	re, err := patterns.get(pattern, regexp.Compile)
	if err != nil {
		return fmt.Errorf("pattern: %w", err)
	}
	for _, name := range re.SubexpNames() {
		if err := validateGroup(name, withValues); err != nil {
			return err
		}
	}
	switch timed := re.SubexpIndex("time") >= 0; {
	case !timed && layout != "":
		return errors.New("time_layout: nothing uses it, since no pattern has a group (?P<time>...)")
	case !timed:
		return nil
	case zone == "":
		return errors.New(`timezone: required when a pattern captures a time; such as "UTC" or "+08:00"`)
	}
	return validateLayout(cmp.Or(layout, compactLayout))
}

// captured is what a pattern's groups matched. Groups with the same name are joined in order. A field is
// nil if no group gave it.
type captured struct {
	station, stamp, device []byte
	stampEnd               int
}

func (k *capture) find(p []byte) (found captured, ok bool) {
	match := k.pattern.FindSubmatchIndex(p)
	for i, name := range k.pattern.SubexpNames() {
		if match == nil || match[2*i] < 0 {
			continue
		}
		text := slices.Clip(p[match[2*i]:match[2*i+1]])
		switch name {
		case "station":
			found.station = join(found.station, text)
		case "device":
			found.device = join(found.device, text)
		case "time":
			found.stamp = join(found.stamp, text, groupJoint)
			// AM, PM or a zone would follow the time of day. That is the group with a colon, or else the last group.
			if bytes.IndexByte(text, ':') >= 0 || bytes.IndexByte(found.stamp, ':') < 0 {
				found.stampEnd = match[2*i+1]
			}
		}
	}
	return found, match != nil
}

func join(first, second []byte, joint ...byte) []byte {
	if first == nil {
		return second
	}
	return slices.Concat(first, joint, second)
}

func (k *capture) identify(c *Cutter, p []byte) {
	if k == nil {
		return
	}
	found, ok := k.find(p)
	if !ok {
		c.fault("%q does not match the pattern %s", excerpt(p), k.pattern)
		return
	}
	b := &c.piece.Bulletin
	if b.Station, b.Device = c.intern(found.station), c.intern(found.device); found.stamp == nil {
		return
	}
	if c.setTime(k.layout, found.stamp, p); b.Fault == "" && strings.Contains(k.layout, "H") {
		// The layout's own text after its last field, such as Z, is a part of what follows.
		literal := len(k.layout) - 1 - strings.LastIndexAny(k.layout, "yMdDHms")
		b.Fault = contradiction(p, max(found.stampEnd-literal, 0), b.Observed.In(c.zone), strings.Contains(k.layout, "ss"))
	}
}
