package serial

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// hourlyTries is how many polls ask for one hourly frame. Backfill gets it after that.
	hourlyTries = 3
	// unansweredPolls in a row raise the alarm for one device.
	unansweredPolls = 3
)

// polled is what is known of a device that is polled.
type polled struct {
	device     string    // or one of the site's requests
	slot       time.Time // the slot for which it was last polled
	again      bool      // it answered, but not yet with that slot's frame
	unanswered int

	lastHourly time.Time // by the device's clock
	hour       time.Time // the hour that is being asked for
	hourTries  int
}

// pollRound polls whoever is due, and sets the time of the next round.
func (d *driver) pollRound(ctx context.Context) {
	every := d.config.Poll.Std()
	delay := min(d.config.PollDelay.Std(), every/2)
	slot := time.Now().Add(-delay).Truncate(every)

	again := false
	if len(d.config.Requests) > 0 {
		d.pollRequests(ctx, slot)
	} else {
		again = d.pollDevices(ctx, slot)
	}

	// The wait is measured anew from the wall clock each time, and then kept by the monotonic one.
	now := time.Now()
	wait := min(slot.Add(every+delay).Sub(now), every)
	if spent := now.Sub(slot); again && spent < every/2 {
		// Doubling the pause suits a clock that is a second slow as well as one that is twenty.
		wait = min(wait, max(spent, every/60))
	}
	d.nextPoll = now.Add(wait)
}

// pollDevices polls in the dialect, and reports whether a device has yet to give the slot's frame.
func (d *driver) pollDevices(ctx context.Context, slot time.Time) (again bool) {
	// What may take a whole timeout comes last: devices that have failed, and then hourly frames.
	slices.SortStableFunc(d.polled, func(a, b *polled) int { return cmp.Compare(a.unanswered, b.unanswered) })
	clocks := make([]time.Time, len(d.polled))
	for i, p := range d.polled {
		if p.again || !p.slot.Equal(slot) {
			clocks[i] = d.pollMinute(ctx, p, slot)
		}
	}
	for i, p := range d.polled {
		if d.config.Hourly && !clocks[i].IsZero() {
			d.pollHourly(ctx, p, clocks[i])
		}
		again = again || p.again
	}
	return again
}

// pollMinute asks for a device's newest frame. It returns the time by the device's clock, as far as the
// answer tells it, or zero if no sound answer came.
func (d *driver) pollMinute(ctx context.Context, p *polled, slot time.Time) time.Time {
	first := !p.slot.Equal(slot)
	p.slot, p.again = slot, false
	line := d.dialect.newestRequest(p.device, time.Minute)
	x, err := d.ask(ctx, d.dialect.parse(line, d.zone), 0)
	if err != nil {
		return time.Time{}
	}
	frame, now := &x.newest, time.Now()
	age := now.Sub(frame.Observed)
	early := age >= frame.Interval && age < frame.Interval+d.config.Poll.Std()
	p.again = x.count > 0 && (frame.Fault == "" && early || frame.Fault != "" && first)
	d.noteAnswer(p, x)
	switch {
	case x.count > 0 && frame.Fault == "":
		return cmp.Or(frame.Observed, now)
	case x.count == 0 && x.refused:
		return now // it may keep only hourly records
	}
	return time.Time{}
}

// noteAnswer raises an alarm for a device that does not answer. The other devices on its line may keep
// the input from looking silent.
func (d *driver) noteAnswer(p *polled, x *exchange) {
	if len(d.polled) == 1 && d.config.Dialect != "" {
		return
	}
	id := "unanswered:" + strings.Trim(strconv.Quote(p.device), `"`) // A request may have control characters.
	if x.count > 0 {
		p.unanswered = 0
		d.env.Clear(id)
		return
	}
	switch p.unanswered++; {
	case p.unanswered < unansweredPolls:
	case len(d.config.Requests) > 0:
		d.env.Alarm(id, fmt.Sprintf("no bulletin answers the request %q", p.device), "check the device's power and cable, and the request")
	default:
		d.env.Alarm(id, fmt.Sprintf("%s gives no frame for %s", p.device, x.line), "check its power, its cable and its entry in devices")
	}
}

// pollHourly asks once an hour has passed by the device's own clock, which may be slow, or count
// its hours in solar time.
func (d *driver) pollHourly(ctx context.Context, p *polled, clock time.Time) {
	hour := clock.Truncate(time.Hour)
	if since := clock.Sub(p.lastHourly); !p.lastHourly.IsZero() && since > -time.Hour {
		if since < time.Hour {
			return
		}
		hour = p.lastHourly.Add(since.Truncate(time.Hour))
	}
	if !hour.Equal(p.hour) {
		p.hour, p.hourTries = hour, 0
	}
	if p.hourTries++; p.hourTries > hourlyTries {
		return
	}
	x, err := d.ask(ctx, d.dialect.parse(d.dialect.newestRequest(p.device, time.Hour), d.zone), 0)
	if err == nil && x.count > 0 && x.newest.Fault == "" {
		p.lastHourly = x.newest.Observed
	}
}
