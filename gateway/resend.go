package gateway

import (
	"context"
	"fmt"
	"slices"

	"stationgate/gateway/envelope"
	"stationgate/plugins"
	"stationgate/spool"
)

// Resent counts the bulletins of a resend.
type Resent struct {
	Queued  int `json:"queued"`
	Damaged int `json:"damaged"` // left held, since the selection did not ask for damaged ones
}

// Resend queues the chosen bulletins again, under the same UUIDs.
//
//   - With sel.Held they are released: to the sink that refused them, or else to those that match.
//     Damaged ones are released only with sel.Damaged, and then carry the reason in an aux frame.
//   - With sel.Sink and another sink as via, the first's backlog is handed over to via.
//   - Otherwise they go to sel.Sink, or to those that match, unless still owed there.
//
// A via replaces those destinations.
func (g *Gateway) Resend(ctx context.Context, sel Selection, via string) (Resent, error) {
	x := &resender{damaged: sel.Damaged, gateway: g, plan: g.plan.Load(), via: via, owed: bulletinSet{}, parcel: newParcel()}
	defer x.parcel.recycle()
	switch {
	case sel.Held:
		x.from = spool.Held
	case sel.Sink != "" && via != "" && via != sel.Sink:
		x.from, sel.Owed = sel.Sink, true
	case sel.Sink != "":
		x.via = sel.Sink
	}
	if _, ok := x.plan.Sinks[x.via]; x.via != "" && !ok {
		return Resent{}, fmt.Errorf("there is no sink named %q in the config: name one with --via", x.via)
	}
	x.primary = x.plan.Sinks[x.via].FallbackFor
	if err := x.findOwed(ctx, sel); err != nil {
		return Resent{}, err
	}
	search := sel.search()
	search.Pin = true // or the copies would make room by deleting their originals
	err := g.walk(ctx, sel, search, x.add)
	if err == nil {
		err = x.flush()
	}
	g.recall(func(sink string) bool { return x.Queued > 0 && (sink == x.from || sink == x.via && x.primary != "") })
	g.log.Info("bulletins resent", "count", x.Queued, "sink", sel.Sink, "via", via, "held", sel.Held)
	return x.Resent, err
}

type resender struct {
	gateway *Gateway
	plan    *plan
	from    string // the queue that they leave, if they are moved rather than copied
	via     string
	primary string // of via, if that is a fallback
	damaged bool
	owed    bulletinSet // by sink, whichever of a bulletin's records says so
	parcel  *parcel
	moved   []spool.Item
	doubled []spool.Item // owed to via as a fallback, and now given to it outright
	Resent
}

func (x *resender) findOwed(ctx context.Context, sel Selection) error {
	sel = Selection{From: sel.From, To: sel.To, Kinds: sel.Kinds, Owed: true}
	search := sel.search()
	search.Sink = func(sink string) bool { return sink != spool.Held && sink != x.from }
	return x.gateway.walk(ctx, sel, search, func(f *found) error {
		for _, sink := range f.Owed {
			if sink != x.via || !x.dependsOnPrimary(f) {
				x.owed.add(f, sink)
			}
		}
		return nil
	})
}

// dependsOnPrimary reports whether via is owed a record only until its primary confirms it.
func (x *resender) dependsOnPrimary(f *found) bool {
	return x.primary != "" && slices.Contains(f.Owed, x.primary) && slices.Contains(f.Owed, x.via)
}

func (x *resender) add(f *found) error {
	if x.from == "" && (f.Held != "" || f.again) {
		return nil // only --held releases what is held
	}
	if f.Sealed.Damaged() && !x.damaged {
		x.Damaged++
		return nil
	}
	sinks, matched := x.destinations(f)
	if !matched || len(sinks) == 0 && x.from == "" {
		return nil
	}
	if len(sinks) > 0 {
		s := f.Sealed
		s.Release()
		if s.Kind != plugins.Result && (x.from == "" || x.from == spool.Held) {
			s.State = envelope.Resend
		}
		if x.parcel.add(&s, sinks); x.dependsOnPrimary(f) {
			x.doubled = append(x.doubled, f.Item)
		}
		for _, sink := range sinks {
			x.owed.add(f, sink)
		}
	}
	x.moved = append(x.moved, f.Item)
	if len(x.parcel.arena) < 2<<20 && len(x.moved) < 8192 {
		return nil
	}
	return x.flush()
}

// destinations leaves out the sinks that are going to get the bulletin anyway.
func (x *resender) destinations(f *found) (sinks []string, matched bool) {
	one := x.via
	if _, configured := x.plan.Sinks[f.HeldBy]; one == "" && configured {
		one = f.HeldBy
	}
	sinks = slices.DeleteFunc(x.plan.sinksFor(nil, &f.Sealed, one), func(sink string) bool {
		return one != "" && sink != one && x.plan.Sinks[sink].FallbackFor != one
	})
	has := func(sink string) bool {
		return x.owed.has(f, sink) || (x.from != "" && slices.Contains(f.Delivered, sink))
	}
	matched = len(sinks) > 0
	// A fallback goes with its primary.
	return slices.DeleteFunc(sinks, func(sink string) bool {
		primary := x.plan.Sinks[sink].FallbackFor
		return has(sink) || (sink != one && primary != "" && has(primary))
	}), matched
}

func (x *resender) flush() error {
	p := x.parcel
	// Moving frees as much as it takes, so it may use the reserve.
	p.Urgent = x.from != ""
	if err := x.gateway.commit(p.Batch); err != nil {
		return err
	}
	x.Queued += len(x.moved)
	if x.from != "" {
		x.gateway.spool.Settle(x.from, x.moved, spool.GivenUp)
	}
	x.gateway.spool.Settle(x.via, x.doubled, spool.GivenUp)
	p.Records, p.arena, x.moved, x.doubled = p.Records[:0], p.arena[:0], x.moved[:0], x.doubled[:0]
	return nil
}
