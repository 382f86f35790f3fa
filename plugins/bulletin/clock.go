package bulletin

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// compiled remembers what settings compile to, since Settings is a plain value with no room for it.
type compiled[T any] struct{ made sync.Map }

func (c *compiled[T]) get(text string, compile func(string) (T, error)) (T, error) {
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
	zones      compiled[*time.Location]
	patterns   compiled[*regexp.Regexp]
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

// clock turns a zone's wall times into UTC.
type clock struct {
	zone     *time.Location
	offset   time.Duration // which holds for the wall times between from and to
	from, to int64
	changes  bool // the zone has a change of offset near these times
}

// instants returns the first and last moments at which the zone's clocks show wall. They differ in
// the hour that autumn repeats; in the hour that spring skips there are none.
func (k *clock) instants(wall time.Time) (first, last time.Time, ok bool) {
	if s := wall.Unix(); k.from < s && s < k.to {
		t := wall.Add(-k.offset)
		return t, t, true
	}
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(k.zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	before, after := offsetAt(wall.Add(-oneDay)), offsetAt(wall.Add(oneDay))
	first, last = wall.Add(-before), wall.Add(-after)
	if k.changes = before != after; !k.changes {
		start, end := first.In(k.zone).ZoneBounds()
		k.offset, k.from, k.to = before, start.Add(oneDay).Unix(), math.MaxInt64
		if !end.IsZero() {
			k.to = end.Add(-oneDay).Unix()
		}
		return first, first, true
	}
	k.from, k.to = 0, 0
	firstFits, lastFits := offsetAt(first) == before, offsetAt(last) == after
	switch {
	case firstFits && lastFits:
		return first, last, true
	case lastFits:
		return last, last, true
	}
	// A logger may stamp the very moment of the spring change with the old time.
	return first, first, offsetAt(first.Add(-time.Second)) == before
}

// recent is the last frame of a series.
type recent struct {
	Time time.Time     `json:"time"`
	Step time.Duration `json:"step"` // since the frame before it; 0 when unknown
	Sum  uint32        `json:"sum"`
}

// observe sets the current frame's time from its text. Call it once Device and Product are set.
func (c *Cutter) observe(layout string, text, frame []byte) {
	wall, ok := parseWall(layout, text)
	if !ok {
		c.fault("impossible date: %q is not a time of the form %s", bytes.ReplaceAll(excerpt(text), []byte{groupJoint}, []byte(" ")), layout)
		return
	}
	first, last, ok := c.clock.instants(wall)
	if !ok {
		c.fault(`impossible date: clocks in %s skip %q; if the device ignores daylight saving, set timezone to its offset`, c.clock.zone, text)
		return
	}
	b := &c.piece.Bulletin
	if b.Observed = first; !c.clock.changes {
		c.memory.Series = nil
		return
	}
	const mostSeries = 256
	if c.memory.Series == nil || len(c.memory.Series) > mostSeries {
		c.memory.Series = map[string]*recent{}
	}
	key := strconv.QuoteToASCII(b.Station + " " + b.Device + " " + b.Product) // safe in JSON
	previous, now := c.memory.Series[key], &recent{Sum: crc32.ChecksumIEEE(frame)}
	if !first.Equal(last) {
		b.Observed = c.choose(first, last, previous, now.Sum)
	}
	if now.Time = b.Observed; previous != nil {
		if now.Step = now.Time.Sub(previous.Time); now.Step == 0 {
			now.Step = previous.Step
		}
	}
	if b.Fault == "" {
		c.memory.Series[key] = now
	}
}

// choose tells which pass through the repeated hour a frame belongs to: by when it was read or
// written, or by the frame before it.
func (c *Cutter) choose(first, last time.Time, previous *recent, sum uint32) time.Time {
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
			if c.reference().Sub(t).Abs() < shift/3 {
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
		early, late, _ := c.clock.instants(wallOf(b.Observed.In(c.clock.zone)))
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

// wallOf returns a clock's face as if it were UTC.
func wallOf(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// reference is about when the stream's bytes were written.
func (c *Cutter) reference() time.Time {
	if c.source.Time.IsZero() {
		return time.Now()
	}
	return c.source.Time
}
