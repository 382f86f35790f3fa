package serial

import (
	"cmp"
	"context"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/line"
)

const (
	// longestChunk is how long a request for history may keep a command waiting, if two frames fit in it.
	longestChunk = 5 * time.Second
	// usualFrame is the size that is assumed before any frame has been seen.
	usualFrame = 1300
)

type seriesKey struct {
	device   string
	interval time.Duration
}

// historySpeed is how fast a device answered the last request for a series' history.
type historySpeed struct {
	perFrame  time.Duration // includes the time that the device takes to find the frame
	mostSlots int           // for the next request, so that one quick answer is not trusted too far
}

// Backfill asks for the gap in chunks, each of which ends before the next live bulletin is due.
func (d *driver) Backfill(ctx context.Context, gap plugins.Gap) error {
	if d.config.Dialect == "" {
		return plugins.ErrUnsupported
	}
	if !d.dialect.addressed && !d.dialect.terminal {
		gap.Device = ""
	}
	// The device's name came out of a frame, so it may be anything. If this dialect cannot ask for
	// that name, the gap stays missing, and the gateway gives it up.
	if !d.dialect.device.MatchString(gap.Device) || gap.Interval <= 0 {
		return nil
	}
	ctx, release := line.WhileOpen(ctx, d.open)
	defer release()
	for !gap.From.After(gap.To) {
		err := d.histories.Take(ctx, func() (err error) {
			gap.From, err = d.fetchChunk(ctx, gap)
			return err
		})
		if err == nil {
			err = d.queue.awaitAccepted(ctx) // so that history is never fetched faster than it is stored
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nextLive is when the line is next needed for a live bulletin: at the next poll, or when a device
// that pushes has come round again.
func (d *driver) nextLive() time.Time {
	if d.config.Poll > 0 {
		return d.nextPoll
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if d.lastPush.IsZero() {
		return now.Add(time.Minute)
	}
	return now.Add(time.Minute - now.Sub(d.lastPush)%time.Minute)
}

// timeForHistory returns how long history may take before live. It leaves enough time to notice that a
// device does not answer.
func (d *driver) timeForHistory(live time.Time) time.Duration {
	margin := d.config.ReplyTimeout.Std() * 3 / 2
	if d.config.Poll > 0 {
		margin = min(margin, d.config.Poll.Std()/4)
	}
	return time.Until(live) - margin
}

// fetchChunk asks for as many of the gap's first slots as there is time for, and returns the first slot
// that it did not ask for.
func (d *driver) fetchChunk(ctx context.Context, gap plugins.Gap) (next time.Time, err error) {
	key := seriesKey{gap.Device, gap.Interval}
	speed := d.speed(key)
	slots := min(int(min(d.timeForHistory(d.nextLive()), time.Minute)/speed.perFrame), max(int(longestChunk/speed.perFrame), 2), speed.mostSlots)
	// Straight after a poll, ask even if there is no time. Otherwise a slow line would never fill its gaps.
	if slots < 2 && !d.justPolled || d.stillSending() {
		d.noRoom = true
		return gap.From, nil
	}
	d.justPolled = false
	slots = min(max(slots, 2), int(gap.To.Sub(gap.From)/gap.Interval)+1)
	next = gap.From.Add(time.Duration(slots) * gap.Interval)

	// Some devices give nothing unless the end is later than the start. A lone slot is therefore
	// asked for with the one before it, which unlike the one after is sure to be in the past.
	from, to := gap.From.In(d.zone), next.Add(-gap.Interval).In(d.zone)
	if slots == 1 {
		from = from.Add(-gap.Interval)
	}
	r := request{
		line:   d.dialect.historyRequest(gap.Device, gap.Interval, from, to),
		frames: true, device: gap.Device, hourly: gap.Interval >= time.Hour, from: from, to: to,
	}
	if d.dialect.addressed {
		r.address = gap.Device
	}
	began := time.Now()
	x, err := d.ask(ctx, r, time.Duration(slots+1)*(speed.perFrame+d.config.ReplyTimeout.Std()))
	if err == nil && x.count > 0 && (len(d.speeds) < maxDevices || d.speeds[key].mostSlots > 0) {
		d.speeds[key] = historySpeed{max(x.lastFrame.Sub(began)/time.Duration(x.count), time.Microsecond), max(4*x.count, speed.mostSlots)}
	}
	return next, err
}

// stillSending reports whether an earlier request for history, such as an operator's for three days,
// is still being answered. The device would ignore another, which would count as a try.
func (d *driver) stillSending() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.historyOverdue = d.historyOverdue && time.Since(d.historyHeard) < lateHistory
	return d.historyOverdue
}

// speed returns how fast a series' history comes. Until that has been measured, it goes by the baud rate.
func (d *driver) speed(key seriesKey) historySpeed {
	if speed, timed := d.speeds[key]; timed {
		return speed
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return historySpeed{d.config.Transmission(cmp.Or(d.frameSize, usualFrame)), 8}
}
