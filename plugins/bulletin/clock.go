package bulletin

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A cache remembers what settings compile to. Each file gets a new cutter, and Settings has no place to
// keep them.
type cache[T any] struct{ made sync.Map }

func (c *cache[T]) get(text string, compile func(string) (T, error)) (T, error) {
	cached, _ := c.made.Load(text)
	if v, ok := cached.(T); ok {
		return v, nil
	}
	v, err := compile(text)
	if err == nil {
		c.made.Store(text, v)
	}
	return v, err
}

var (
	zones      cache[*time.Location]
	patterns   cache[*regexp.Regexp]
	zoneOffset = regexp.MustCompile(`^(?:UTC|GMT|Z)$|^(?:UTC|GMT)? ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?$`)
)

func loadZone(name string) (*time.Location, error) {
	if m := zoneOffset.FindStringSubmatch(strings.ToUpper(name)); m != nil {
		hours, _ := strconv.Atoi(m[1] + m[2]) // a part that is absent counts as 0
		minutes, _ := strconv.Atoi(m[1] + m[3])
		return time.FixedZone(name, hours*3600+minutes*60), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf(`%q is neither a zone, such as "Asia/Shanghai", nor an offset, such as "+08:00"`, name)
	}
	return zone, nil
}

// offsetAt returns how far a zone is ahead of UTC at t.
func offsetAt(zone *time.Location, t time.Time) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

// instants returns the first and last moments at which the zone's clocks show wall. They differ in
// the hour that autumn repeats; in the hour that spring skips there are none.
func instants(zone *time.Location, wall time.Time) (first, last time.Time, ok bool) {
	before, after := offsetAt(zone, wall.Add(-oneDay)), offsetAt(zone, wall.Add(oneDay))
	if first, last = wall.Add(-before), wall.Add(-after); before == after {
		return first, last, true
	}
	firstFits, lastFits := offsetAt(zone, first) == before, offsetAt(zone, last) == after
	switch {
	case firstFits && lastFits:
		return first, last, true
	case lastFits:
		return last, last, true
	}
	// A logger may stamp the very moment of the spring change with the old time.
	return first, first, offsetAt(zone, first.Add(-time.Second)) == before
}

// lastFrame is the newest frame of a series, which helps to date the next when the clocks go back.
type lastFrame struct {
	Time time.Time     `json:"time"`
	Step time.Duration `json:"step"` // since the frame before it; 0 when unknown
	Sum  uint32        `json:"sum"`
}

// setTime sets the current frame's time from its text. Call it once Device and Product are set.
func (c *Cutter) setTime(layout string, text, frame []byte) {
	wall, ok := parseWall(layout, text)
	if !ok {
		c.fault("impossible date: %q is not a time of the form %s", bytes.ReplaceAll(excerpt(text), []byte{groupJoint}, []byte(" ")), layout)
		return
	}
	first, last, ok := instants(c.zone, wall)
	if !ok {
		c.fault(`impossible date: clocks in %s skip %q; if the device ignores daylight saving, set timezone to its offset`, c.zone, text)
		return
	}
	b := &c.piece.Bulletin
	if b.Observed = first; offsetAt(c.zone, wall.Add(-oneDay)) == offsetAt(c.zone, wall.Add(oneDay)) {
		c.saved.Series = nil // The clocks do not change within a day of this frame.
		return
	}
	const mostSeries = 256
	if c.saved.Series == nil || len(c.saved.Series) > mostSeries {
		c.saved.Series = map[string]*lastFrame{}
	}
	key := strconv.QuoteToASCII(b.Station + " " + b.Device + " " + b.Product) // safe in JSON
	previous, now := c.saved.Series[key], &lastFrame{Sum: crc32.ChecksumIEEE(frame)}
	if !first.Equal(last) {
		b.Observed = c.choosePass(first, last, previous, now.Sum)
	}
	if now.Time = b.Observed; previous != nil {
		if now.Step = now.Time.Sub(previous.Time); now.Step == 0 {
			now.Step = previous.Step
		}
	}
	if b.Fault == "" {
		c.saved.Series[key] = now
	}
}

// choosePass tells whether a frame is from the first or the second pass through the hour that autumn
// repeats. It goes by when the frame was read or written, or else by the frame before it.
func (c *Cutter) choosePass(first, last time.Time, previous *lastFrame, sum uint32) time.Time {
	shift := last.Sub(first)
	if previous != nil && previous.Sum == sum && (previous.Time.Equal(first) || previous.Time.Equal(last)) {
		if c.numbersRows() && previous.Step == shift {
			return last // an hourly series, whose readings are equal
		}
		return previous.Time
	}
	const mostForks = 64 // so that a file of very many series is not read again for each
	if previous == nil && c.source.Content != nil && c.forks < mostForks {
		c.forks++
		return c.chooseByWhatFollows(first, last)
	}
	if previous == nil || c.source.Time.IsZero() {
		for _, t := range []time.Time{first, last} {
			if c.writtenAt().Sub(t).Abs() < shift/3 {
				return t
			}
		}
	}
	switch {
	case previous == nil:
		return first
	case previous.Time.Add(previous.Step).Equal(last) && previous.Step >= shift, previous.Time.Equal(first) && previous.Step == 0:
		return last // an hourly series shows the same time twice running
	case previous.Time.Sub(first).Abs() < previous.Time.Sub(last).Abs():
		return first
	}
	return last
}

// chooseByWhatFollows places the first frame of a series in a file. It is of the second pass if the
// series leaves the hour without repeating it, or ends in it when the file was last written.
func (c *Cutter) chooseByWhatFollows(first, last time.Time) time.Time {
	own, shift, newest, chosen := &c.piece.Bulletin, last.Sub(first), first, first
	ended := c.fork(first).readAhead(c.source.Content, func(p Piece) bool {
		b := &p.Bulletin
		if b.Observed.IsZero() || own.Station != "" && b.Station != own.Station || own.Device != "" && b.Device != own.Device {
			return b.Observed.Before(last.Add(oneDay))
		}
		early, late, _ := instants(c.zone, b.Observed.Add(offsetAt(c.zone, b.Observed)))
		if newest = b.Observed; early.Equal(late) && newest.After(last) {
			chosen = last
		}
		return newest.Before(late) // it is still in the first pass
	})
	if ended && c.source.Time.Sub(newest.Add(shift)).Abs() < shift/3 {
		return last
	}
	return chosen
}

// writtenAt returns about when the stream's bytes were written.
func (c *Cutter) writtenAt() time.Time {
	if c.source.Time.IsZero() {
		return time.Now()
	}
	return c.source.Time
}
