package stored

import (
	"context"
	"fmt"
	"slices"

	"stationgate/gateway/envelope"
	"stationgate/gateway/ingest"
	"stationgate/plugins"
	"stationgate/spool"
)

// One commit takes so many bytes, or so many bulletins.
const commitBytes, commitCount = 2 << 20, 8192

// Resent counts the bulletins of a resend.
type Resent struct {
	Queued    int `json:"queued"`
	Damaged   int `json:"damaged"`   // left held, since the selection did not ask for damaged ones
	Misplaced int `json:"misplaced"` // left held, since the station list still has them in another province
	Bundles   int `json:"bundles"`   // left held, since their version is still later than this release reads
	Found     int `json:"-"`         // those too that were owed already
}

// Resend queues the chosen bulletins again, under the same UUIDs.
//
//   - With sel.Held they are released: to the sink that refused them, or else to those that match.
//     Damaged ones are released only with sel.Damaged, and then carry the reason in an aux frame.
//     Misplaced ones are released only if the station list no longer contradicts them.
//     A bundle of a later version is unpacked, once this release can read it.
//   - With sel.Sink and another sink as via, the first's backlog is handed over to via.
//   - Otherwise they go to sel.Sink, or to those that match, unless still owed there.
//
// A via replaces those destinations.
func (s *Store) Resend(ctx context.Context, sel Selection, via string) (Resent, error) {
	x := &resender{damaged: sel.Damaged, store: s, routes: s.writer.Routes(), via: via, owed: bulletinSet{}}
	switch {
	case sel.Held:
		x.from = spool.Held
	case sel.Sink != "" && via != "" && via != sel.Sink:
		x.from, sel.Owed = sel.Sink, true
	case sel.Sink != "":
		x.via = sel.Sink
	}
	if _, ok := x.routes.Config.Sinks[x.via]; x.via != "" && !ok {
		return Resent{}, fmt.Errorf("there is no sink named %q in the config: name one with --via", x.via)
	}
	x.primary = x.routes.Config.Sinks[x.via].FallbackFor
	if err := x.findOwed(ctx, sel); err != nil {
		return Resent{}, err
	}
	search := sel.search()
	search.Pin = true // or the copies would make room by deleting their originals
	search.Leave = x.flush
	err := s.walk(ctx, sel, search, x.add)
	if x.Queued > 0 {
		s.recall(x.from)
	}
	if x.Queued > 0 && x.primary != "" {
		s.recall(x.via)
	}
	s.log.Info("bulletins resent", "count", x.Queued, "sink", sel.Sink, "via", via, "held", sel.Held)
	return x.Resent, err
}

type resender struct {
	store   *Store
	routes  *ingest.Routes
	from    string // the queue that they leave, if they are moved rather than copied
	via     string
	primary string // of via, if that is a fallback
	damaged bool
	owed    bulletinSet // by sink, whichever of a bulletin's records says so
	batch   ingest.Batch
	bytes   int // of the bodies in batch
	moved   []spool.Item
	doubled []spool.Item // owed to via as a fallback, and now given to it outright
	Resent
}

func (x *resender) findOwed(ctx context.Context, sel Selection) error {
	sel = Selection{From: sel.From, To: sel.To, Kinds: sel.Kinds, Owed: true}
	search := sel.search()
	search.Sink = func(sink string) bool { return sink != spool.Held && sink != x.from }
	return x.store.walk(ctx, sel, search, func(f *found) error {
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
	x.Found++
	if f.Damaged() && !x.damaged {
		x.Damaged++
		return nil
	}
	if f.IsLaterBundle() {
		return x.unpack(f)
	}
	if f.Misplaced() && envelope.ListContradicts(x.routes.Config, &f.Sealed) {
		x.Misplaced++
		return nil
	}
	sinks, matched := x.destinations(f)
	// A result or report that no sink takes would not have been kept on its arrival either.
	matched = matched || f.Misplaced() && (f.Kind == plugins.Result || f.Kind == plugins.Report)
	if !matched || len(sinks) == 0 && x.from == "" {
		return nil
	}
	if len(sinks) > 0 {
		sealed := f.Sealed
		sealed.Release()
		if sealed.Kind != plugins.Result && (x.from == "" || x.from == spool.Held) {
			sealed.State = envelope.Resend
		}
		if f.Misplaced() {
			x.batch.AddAdmitted(&sealed, sinks)
		} else {
			x.batch.Add(&sealed, sinks)
		}
		if x.dependsOnPrimary(f) {
			x.doubled = append(x.doubled, f.Item)
		}
		for _, sink := range sinks {
			x.owed.add(f, sink)
		}
	}
	x.moved, x.bytes = append(x.moved, f.Item), x.bytes+len(f.Body)
	if x.bytes < commitBytes && len(x.moved) < commitCount {
		return nil
	}
	return x.flush()
}

// unpack replaces a held bundle with its bulletins, if this release can read it.
func (x *resender) unpack(f *found) error {
	n, err := x.store.writer.ReceiveHeldBundle(&f.Sealed)
	switch {
	case err != nil:
	case n == 0:
		x.Bundles++
	default:
		x.Queued += n
		x.store.spool.Settle(spool.Held, []spool.Item{f.Item}, spool.GivenUp)
	}
	return err
}

// destinations leaves out the sinks that are going to get the bulletin anyway.
func (x *resender) destinations(f *found) (sinks []string, matched bool) {
	one := x.via
	if _, configured := x.routes.Config.Sinks[f.HeldBy]; one == "" && configured {
		one = f.HeldBy
	}
	sinks = slices.DeleteFunc(x.routes.SinksFor(nil, &f.Sealed, one), func(sink string) bool {
		return one != "" && sink != one && x.routes.Config.Sinks[sink].FallbackFor != one
	})
	has := func(sink string) bool {
		return x.owed.has(f, sink) || (x.from != "" && slices.Contains(f.Delivered, sink))
	}
	matched = len(sinks) > 0
	// A fallback goes with its primary.
	return slices.DeleteFunc(sinks, func(sink string) bool {
		primary := x.routes.Config.Sinks[sink].FallbackFor
		return has(sink) || (sink != one && primary != "" && has(primary))
	}), matched
}

func (x *resender) flush() error {
	// Moving frees as much as it takes, so it may use the reserve.
	x.batch.Urgent = x.from != ""
	if err := x.store.writer.CommitResent(&x.batch); err != nil {
		return err
	}
	x.Queued += len(x.moved)
	if x.from != "" {
		x.store.spool.Settle(x.from, x.moved, spool.GivenUp)
	}
	x.store.spool.Settle(x.via, x.doubled, spool.GivenUp)
	x.batch, x.bytes, x.moved, x.doubled = ingest.Batch{}, 0, x.moved[:0], x.doubled[:0]
	return nil
}
