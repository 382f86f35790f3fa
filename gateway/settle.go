package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"stationgate/gateway/envelope"
	"stationgate/plugins"
	"stationgate/spool"
)

// avoidTime is how long a lane prefers other endpoints to one that refused it.
const avoidTime = 30 * time.Second

// refused is a bulletin that one sink can never be given.
type refused struct {
	lane   *lane
	item   spool.Item
	reason string
}

// settle acts on a sink's answers. Only a confirmation, or a copy safely held, ends a debt.
func (r *route) settle(answers []answer) {
	var never []refused
	now := time.Now()
	for len(answers) > 0 {
		// Confirmations come in runs, and each run is dealt with as one.
		a, n := answers[0], 1
		for a.err == nil && n < len(answers) && answers[n].err == nil && answers[n].flight == a.flight && answers[n].i == a.i+n {
			n++
		}
		answers = answers[n:]
		f := a.flight
		if f.left == 0 {
			continue // its link was given up, and its lane has moved on
		}
		f.land(a.i, n, now)
		switch refusal := plugins.AsRefusal(a.err); {
		case a.err == nil:
			r.confirmed(f, a.i, n, now)
		case errors.Is(a.err, errNotSent):
		case refusal.Final:
			item := f.items[a.i]
			item.Data = bytes.Clone(item.Data) // it outlasts the flight
			never = append(never, refused{f.lane, item, a.err.Error()})
		default:
			f.lane.refusedBy, f.lane.avoidUntil = f.link.endpoint, now.Add(avoidTime)
			r.haltLane(f.lane, a.err, refusal.Wait)
		}
		if !errors.Is(a.err, errNotSent) && f.link.ctx.Err() == nil {
			r.reporter.Clear(f.link.endpoint.alarm)
		}
		// A program may fetch from a pull sink what another is just acknowledging.
		if f.left == 0 && f.passed.Load() && !r.traits.Pulled {
			f.recycle()
		}
	}
	r.hold(never)
}

// land takes n bulletins, from the ith on, out of flight.
func (f *flight) land(i, n int, now time.Time) {
	l, bytes := f.link, f.ends[i+n-1]
	if i > 0 {
		bytes -= f.ends[i-1]
	}
	f.left, f.lane.inFlight = f.left-n, f.lane.inFlight-n
	l.count, l.bytes, l.landed, l.progress = l.count-n, l.bytes-bytes, l.landed+int64(bytes), now
	if f.left == 0 {
		l.flights = slices.DeleteFunc(l.flights, func(other *flight) bool { return other == f })
	}
}

func (r *route) confirmed(f *flight, i, n int, now time.Time) {
	sp, items, ep, took := r.gateway.spool, f.items[i:i+n], f.link.endpoint, now.Sub(f.sent)
	sp.Settle(r.name, items, spool.Delivered)
	for _, fallback := range r.plan.fallbacks[r.name] {
		sp.Settle(fallback, items, spool.GivenUp)
	}
	if r.config.CountsAsDelivery && r.config.FallbackFor != "" {
		sp.Settle(r.config.FallbackFor, items, spool.GivenUp)
	}

	f.link.worked.Store(true)
	// What was in flight ahead of it would overstate the link, where a sink lets one stream pass another.
	f.link.window.answered(int(min(f.link.landed-f.landed, maxWindow)), f.ends[i+n-1], took)
	if r.traits.Pulled {
		f.link.window.bytes = 2 * flightBytes // how soon a program fetches says nothing about a link
	}
	if i == 0 {
		if now.Sub(ep.measured) > remeasureAfter {
			ep.latency = took
		}
		ep.latency, ep.measured = (3*ep.latency+took)/4, now
	}
	if f.lane.probing && !f.lane.halted.Load() {
		r.laneWorks(f.lane)
	}

	ep.delivered.Add(int64(n))
	latency := sp.Age() - items[n/2].Age()
	r.mu.Lock()
	defer r.mu.Unlock()
	t := &r.tally
	t.delivered, t.last, t.latency = t.delivered+int64(n), now, latency
	t.sampled, t.waited = t.sampled+int64(n), t.waited+latency.Seconds()*float64(n)
}

// haltLane pauses one kind for at least so long, and lets the others go on.
func (r *route) haltLane(ln *lane, why error, wait time.Duration) {
	ln.halted.Store(true)
	ln.probing = true
	now := time.Now()
	if !ln.resumeAt.After(now) { // the first refusal of a window stands for the rest
		ln.resumeAt = now.Add(ln.pause.next())
		r.reporter.Alarm("refused:"+ln.kind, fmt.Sprintf("%s is not getting through: %v", ln.kind, why),
			"it stays owed, and is tried again; `stationgate check --live` says more")
	}
	ln.resumeAt = later(ln.resumeAt, now.Add(min(wait, time.Hour)))
}

func (r *route) laneWorks(ln *lane) {
	ln.probing, ln.pause.last = false, 0
	r.reporter.Clear("refused:" + ln.kind)
}

// hold moves bulletins from this sink's queues to the held ones.
func (r *route) hold(list []refused) {
	if len(list) == 0 {
		return
	}
	p := newParcel()
	defer p.recycle()
	items := make([]spool.Item, len(list))
	var err error
	for i, one := range list {
		s, openErr := r.opener.Open(one.item.Record())
		s.Held, s.HeldBy = envelope.Text(cmp.Or(one.reason, "refused")), r.name
		p.add(&s, heldSinks)
		items[i], err = one.item, cmp.Or(err, openErr)
	}
	// It may use the reserve: the queue cannot drain past these until they are moved.
	if p.Urgent = true; err == nil {
		err = r.gateway.commit(p.Batch)
	}
	if err != nil {
		for _, one := range list {
			r.haltLane(one.lane, fmt.Errorf("%s, and it cannot be held: %w", one.reason, err), 0)
		}
		return
	}
	r.gateway.spool.Settle(r.name, items, spool.GivenUp)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally.held += int64(len(list))
}
