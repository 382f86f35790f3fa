package modbus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/line"
)

const (
	// deadRounds is how many rounds in a row must give nothing at all before that is critical.
	deadRounds = 3
	// leastPatience is how long such rounds go on before the line is reopened, which revives a hung adapter or server.
	leastPatience = 5 * time.Minute
)

// A unit is a device that is polled.
type unit struct {
	id     byte
	device string
	fields []*field // in the order of the config
	blocks []*block

	failures int  // polls in a row that it did not answer in full
	mayOwe   bool // an RTU request may be unanswered, so its answer may yet come
}

// A reading is what one poll of a unit gave. As JSON it is a bulletin's body.
type reading struct {
	Time   *time.Time `json:"time"` // nil while the PC's clock is not set
	Unit   byte       `json:"unit"`
	Values []measured `json:"values"`

	gotData             bool
	unanswered, refused error
}

type measured struct {
	Name  string       `json:"name"`
	Value *json.Number `json:"value"`
	Unit  string       `json:"unit,omitempty"`
	Error string       `json:"error,omitempty"` // why it could not be read
}

// A poller is an open Modbus input.
type poller struct {
	client
	units    []*unit
	lastData time.Time // or the opening
	dead     int       // rounds since then
}

func (c *Config) attach(port line.Port, env plugins.Env) *poller {
	units, _ := c.parseUnits() // Validate has passed.
	return &poller{client: client{link: &link{config: c, env: env, port: port}}, units: units, lastData: time.Now()}
}

// Run polls on the clock until ctx ends or the line breaks.
func (p *poller) Run(ctx context.Context, intake plugins.Intake) error {
	// A read knows nothing of contexts, but closing wakes it.
	defer context.AfterFunc(ctx, func() { _ = p.Close() })()
	every := p.config.Poll.Std()
	slot := time.Now().Truncate(every).Add(every)

	// A first round, off the clock and not kept, raises alarms at once and waits out what an earlier opening had asked for.
	for _, u := range p.units {
		u.mayOwe = true
	}
	_, err := p.round(ctx, slot)
	if err == nil {
		p.env.Tap.Note("the first round is not kept; bulletins begin with the next poll on the clock")
	}
	for err == nil {
		switch now := time.Now(); {
		case slot.Sub(now) > every, now.Sub(slot) > every/2: // The clock was set, or the spool has held us up.
			slot = now.Truncate(every).Add(every)
		case now.Before(slot):
			err = p.idle(ctx, now.Add(slot.Sub(now)))
		default:
			err = p.poll(ctx, intake, slot)
			slot = slot.Add(every)
		}
	}
	if _, broken := errors.AsType[brokenError](err); ctx.Err() != nil && (broken || errors.Is(err, ctx.Err())) {
		return nil
	}
	return err
}

// poll reads a slot's bulletins, and stores those that it got even if the line then broke.
func (p *poller) poll(ctx context.Context, intake plugins.Intake, slot time.Time) error {
	bulletins, err := p.round(ctx, slot)
	if len(bulletins) > 0 {
		if err := intake.Accept(ctx, bulletins, nil); err != nil {
			p.env.Count(plugins.CountLost, len(bulletins))
			return fmt.Errorf("%d bulletins could not be stored: %w", len(bulletins), err)
		}
	}
	if silent := time.Since(p.lastData); err == nil && p.dead >= deadRounds && silent > leastPatience {
		return fmt.Errorf("%s is open, but has given no reading for %v; reopening it", p.config.Device, silent.Round(time.Second))
	}
	return err
}

// round reads each unit once. Those that have failed come last, since each may take a whole timeout.
func (p *poller) round(ctx context.Context, slot time.Time) (bulletins []plugins.Bulletin, err error) {
	slices.SortStableFunc(p.units, func(a, b *unit) int { return cmp.Compare(min(a.failures, 1), min(b.failures, 1)) })
	end := time.Now().Add(time.Until(slot) + p.config.Poll.Std())
	p.dead++
	for _, u := range p.units {
		r := &reading{unanswered: errors.New("the other units took all the time up to the next poll")}
		if time.Now().Before(end) {
			r = p.readUnit(ctx, u)
		}
		if r.gotData {
			p.dead, p.lastData, bulletins = 0, time.Now(), append(bulletins, p.bulletin(u, r, slot))
		}
		if broken, ok := errors.AsType[brokenError](r.unanswered); ok {
			return bulletins, broken
		}
		if u.failures++; r.unanswered == nil {
			u.failures = 0
		}
		p.report(u, r)
	}
	if p.dead == 0 {
		p.env.Clear("silent")
	} else if p.dead >= deadRounds {
		p.env.Critical("silent", fmt.Sprintf("%s is open, but no unit gives a value", p.config.Device), "see the alarm of each unit")
	}
	return bulletins, nil
}

// readUnit asks for each of a unit's blocks, until it does not answer.
func (p *poller) readUnit(ctx context.Context, u *unit) *reading {
	r, values := &reading{Unit: u.id}, map[*field]measured{}
	for _, b := range u.blocks {
		data, err := []byte(nil), r.unanswered
		if err == nil {
			data, err = p.read(ctx, u, b)
		}
		why := ""
		switch {
		case err == nil:
			r.gotData = true
		case isRefusal(err):
			why, r.refused = "refused", cmp.Or(r.refused, fmt.Errorf("%v: %w", b, err))
		default:
			why, r.unanswered = "no answer", err
		}
		for _, f := range b.fields {
			m := measured{Name: f.name, Unit: f.unit, Error: why}
			if err == nil {
				m.Value = f.decode(data[2*(f.address-b.first):])
			}
			values[f] = m
		}
	}
	for _, f := range u.fields {
		r.Values = append(r.Values, values[f])
	}
	return r
}

func (p *poller) bulletin(u *unit, r *reading, slot time.Time) plugins.Bulletin {
	b := plugins.Bulletin{Kind: p.config.Kind, Station: p.config.Station, Device: u.device}
	if plugins.ClockIsSet(slot) {
		r.Time, b.Observed, b.Interval = new(slot.UTC()), slot.UTC(), p.config.Poll.Std()
	}
	b.Body, _ = json.Marshal(r) // plain data, which always encodes
	return b
}

const refusedAdvice = "check table, register and first_register against the device's manual"

func (c *Config) unansweredAdvice() string {
	switch {
	case !c.isRemote():
		return "check its power, its cable and its id, then baud, parity and reply_timeout"
	case c.isRTU():
		return "check its power, its cable and its id, then the device server's line settings, protocol and reply_timeout"
	}
	return `check its power, its id and reply_timeout; a plain serial device server needs protocol = "rtu"`
}

// report raises or clears a unit's alarms.
func (p *poller) report(u *unit, r *reading) {
	if r.unanswered != nil {
		p.env.Alarm("unanswered:"+u.device, fmt.Sprintf("unit %s does not answer: %v", u.device, r.unanswered), p.config.unansweredAdvice())
	} else {
		p.env.Clear("unanswered:" + u.device)
	}
	if r.refused != nil {
		p.env.Alarm("exception:"+u.device, fmt.Sprintf("unit %s refuses to give %v", u.device, r.refused), refusedAdvice)
	} else {
		p.env.Clear("exception:" + u.device)
	}
}
