// Package period reads times as people type them, on the command line and in commands. Of this module
// it imports only the contract, and package bulletin for the names of zones.
package period

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/width"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

// Period is the stretch of time that a person means by a text: "2027-01-05" is a whole day.
type Period struct {
	First, Last time.Time
	AssumedZone bool // the text named no zone
}

var timeSyntax = sync.OnceValue(func() (s struct{ relative, zone, numbers *regexp.Regexp }) {
	s.relative = regexp.MustCompile(`^-?((?:\d+(?:\.\d+)? ?(?:d|days?|h|hours?|m|mins?|minutes?|s|secs?|seconds?) ?)+)(?:ago)?$`)
	s.zone = regexp.MustCompile(`^(.*?) ?(z|utc|gmt|bjt|(?:utc|gmt)?\+\d\d?(?::?\d\d)?)$|^(.*:\d\d(?:\.\d+)?) ?((?:utc|gmt)?-\d\d?(?::?\d\d)?)$`)
	s.numbers = regexp.MustCompile(`[-/.:_ t年月日时点分秒]+`)
	return s
})

// Parse reads a date, a time of today, or a length of time before now. A text without a zone of its own is
// taken to be in zone.
func Parse(text string, now time.Time, zone *time.Location) (Period, error) {
	s := strings.ToLower(strings.Join(strings.Fields(width.Narrow.String(text)), " "))
	if s == "now" {
		return Period{First: now, Last: now}, nil
	}
	if m := timeSyntax().relative.FindStringSubmatch(s); m != nil {
		t, err := before(now, m[1])
		return Period{First: t, Last: t}, err
	}
	s, own, err := cutZone(s)
	if err != nil {
		return Period{}, err
	}
	zone = cmp.Or(own, zone)
	p, err := parseCalendar(spellOutDay(s, now.In(zone)), zone)
	if p.AssumedZone = own == nil; err != nil {
		return p, fmt.Errorf(`%q %w; write it as "2027-01-31", "2027-01-31 08:00", "08:00", "yesterday" or "3h"`, text, err)
	}
	return p, nil
}

// ParseDate reads only a text that has a date, and so means the same whatever the PC's clock says. Its
// zone is UTC unless it names one.
func ParseDate(text string) (Period, error) {
	s, zone, err := cutZone(strings.ToLower(text))
	if err != nil {
		return Period{}, err
	}
	return parseCalendar(s, cmp.Or(zone, time.UTC))
}

// cutZone takes the zone off the end of s. The zone is nil if s names none.
func cutZone(s string) (rest string, zone *time.Location, err error) {
	m := timeSyntax().zone.FindStringSubmatch(s)
	if m == nil {
		return s, nil, nil
	}
	zone, err = Zone(m[2] + m[4])
	return m[1] + m[3], zone, err
}

func before(now time.Time, lengths string) (time.Time, error) {
	for _, m := range regexp.MustCompile(`([\d.]+) ?([a-z])`).FindAllStringSubmatch(lengths, -1) {
		var d plugins.Duration
		if err := d.UnmarshalText([]byte(m[1] + m[2])); err != nil {
			return now, err
		}
		now = now.Add(-d.Std())
	}
	return now, nil
}

// spellOutDay puts a date in place of "today" or "yesterday", and before a bare time of day.
func spellOutDay(s string, today time.Time) string {
	if colon := strings.IndexByte(s, ':'); colon == 1 || colon == 2 {
		s = "today " + s
	}
	return strings.NewReplacer("today", today.Format(time.DateOnly), "yesterday", today.AddDate(0, 0, -1).Format(time.DateOnly)).Replace(s)
}

func parseCalendar(s string, zone *time.Location) (Period, error) {
	parts := strings.Fields(timeSyntax().numbers.ReplaceAllString(s, " "))
	if len(parts) > 0 && len(parts[0]) >= len("20060102") { // digits run together
		digits := strings.Join(parts, "")
		for parts, digits = []string{digits[:4]}, digits[4:]; len(digits) > 1; digits = digits[2:] {
			parts = append(parts, digits[:2])
		}
		if digits != "" {
			parts = nil
		}
	}
	if len(parts) >= 3 && len(parts[0]) != 4 && len(parts[2]) == 4 {
		return Period{}, errors.New("could be day first or month first")
	}
	layout := []string{"2006", "1", "2", "15", "4", "5"}
	if len(parts) == len(layout)+1 && strings.HasSuffix(s, "."+parts[len(layout)]) {
		parts = parts[:len(layout)] // a fraction of a second
	}
	if len(parts) < 2 || len(parts) > len(layout) {
		return Period{}, errors.New("is not a time")
	}
	first, err := time.ParseInLocation(strings.Join(layout[:len(parts)], " "), strings.Join(parts, " "), zone)
	if err != nil {
		return Period{}, errors.New("is not a time that exists")
	}
	next := []time.Time{first.AddDate(0, 1, 0), first.AddDate(0, 0, 1), first.Add(time.Hour), first.Add(time.Minute), first.Add(time.Second)}
	return Period{First: first, Last: next[len(parts)-2].Add(-time.Nanosecond)}, nil
}

// Zone takes what a config's timezone does, and the names that people add to a time.
func Zone(name string) (*time.Location, error) {
	switch strings.ToLower(name) {
	case "z", "utc", "gmt":
		return time.UTC, nil
	case "local":
		return time.Local, nil
	case "bjt":
		name = "+08:00"
	}
	settings := bulletin.Settings{Timezone: name}
	return settings.Location(), settings.Validate()
}
