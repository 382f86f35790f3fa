package serial

import (
	"context"
	"time"

	"stationgate/plugins"
)

const (
	// longestPiece is how long a request for history may keep a command waiting, if two frames fit in it.
	longestPiece = 5 * time.Second
	// usualFrame is the size that is assumed before any frame has been seen.
	usualFrame = 1300
)

type paceKey struct {
	device   string
	interval time.Duration
}

// paceRecord is what the last piece of a series' history showed.
type paceRecord struct {
	each  time.Duration // a frame, the device's time to find it included
	slots int           // the most to ask for next, so that one quick answer is not trusted too far
}

// Backfill asks for the gap in pieces, each of which ends before the next live bulletin is due.
func (o *owner) Backfill(ctx context.Context, gap plugins.Gap) error {
	if !o.dialect.addressed && !o.dialect.terminal {
		gap.Device = ""
	}
	// The name came out of a frame. One that this dialect cannot ask stays missing, and is given up.
	if !o.dialect.device.MatchString(gap.Device) || gap.Interval <= 0 {
		return nil
	}
	for !gap.From.After(gap.To) {
		err := o.takeTurn(ctx, o.histories, func(ctx context.Context) (err error) {
			gap.From, err = o.fetchPiece(ctx, gap)
			return err
		})
		if err == nil {
			err = o.settle(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// settle waits for the spool, so that history is never fetched faster than it is stored.
func (o *owner) settle(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-o.closed:
			cancel(errClosed)
		case <-ctx.Done():
		}
	}()
	return o.queue.settle(ctx)
}

// nextLive is when the line is next needed for a live bulletin: at the next poll, or when a device
// that pushes has come round again.
func (o *owner) nextLive() time.Time {
	if o.config.Poll > 0 {
		return o.nextPoll
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	if o.lastPush.IsZero() {
		return now.Add(time.Minute)
	}
	return now.Add(time.Minute - now.Sub(o.lastPush)%time.Minute)
}

// room is the time that history may take, leaving enough to notice that a device has nothing.
func (o *owner) room(live time.Time) time.Duration {
	margin := o.config.ReplyTimeout.Std() * 3 / 2
	if o.config.Poll > 0 {
		margin = min(margin, o.config.Poll.Std()/4)
	}
	return time.Until(live) - margin
}

// fetchPiece asks for as much of the gap's start as there is room for, and returns where it goes on.
func (o *owner) fetchPiece(ctx context.Context, gap plugins.Gap) (next time.Time, err error) {
	key := paceKey{gap.Device, gap.Interval}
	pace := o.pace(key)
	slots := min(int(min(o.room(o.nextLive()), time.Minute)/pace.each), max(int(longestPiece/pace.each), 2), pace.slots)
	// Straight after a poll a piece goes even without room, or a line that is too slow would never fill.
	if slots < 2 && !o.fresh || o.stillSending() {
		o.crowded = true
		return gap.From, nil
	}
	o.fresh = false
	slots = min(max(slots, 2), int(gap.To.Sub(gap.From)/gap.Interval)+1)
	next = gap.From.Add(time.Duration(slots) * gap.Interval)

	// Some devices give nothing unless the end is later than the start. A lone slot is therefore
	// asked for with the one before it, which unlike the one after is sure to be in the past.
	from, to := gap.From.In(o.zone), next.Add(-gap.Interval).In(o.zone)
	if slots == 1 {
		from = from.Add(-gap.Interval)
	}
	r := request{
		line:   o.dialect.historyRequest(gap.Device, gap.Interval, from, to),
		frames: true, device: gap.Device, hourly: gap.Interval >= time.Hour, from: from, to: to,
	}
	if o.dialect.addressed {
		r.address = gap.Device
	}
	began := time.Now()
	x, err := o.ask(ctx, r, time.Duration(slots+1)*(pace.each+o.config.ReplyTimeout.Std()))
	if err == nil && x.count > 0 && (len(o.paces) < maxDevices || o.paces[key].slots > 0) {
		o.paces[key] = paceRecord{max(x.lastFrame.Sub(began)/time.Duration(x.count), time.Microsecond), max(4*x.count, pace.slots)}
	}
	return next, err
}

// stillSending reports whether an earlier request for history, such as an operator's for three days,
// is still being answered. The device would ignore another, which would count as a try.
func (o *owner) stillSending() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.overran = o.overran && time.Since(o.historyHeard) < historyLingers
	return o.overran
}

// pace goes by the line's speed until a piece has been timed.
func (o *owner) pace(key paceKey) paceRecord {
	if pace, timed := o.paces[key]; timed {
		return pace
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	size := o.frameSize
	if size == 0 {
		size = usualFrame
	}
	return paceRecord{o.config.transmission(size), 8}
}
