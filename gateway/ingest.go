package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
	"stationgate/spool"
)

// Receipt says what became of bulletins that were handed in.
type Receipt struct {
	Accepted int `json:"accepted"` // owed to sinks
	Repeats  int `json:"repeats"`  // already stored, and left out
	Held     int `json:"held"`
}

// parcel gathers sealed bulletins for one commit.
type parcel struct {
	spool.Batch
	arena  []byte
	sinks  []string // of the last record, which the next most likely shares
	lookup []string
	slots  []plugins.Bulletin // those that the gap ledger should hear of
}

var (
	parcels   = sync.Pool{New: func() any { return &parcel{Batch: spool.Batch{State: map[string][]byte{}}} }}
	heldSinks = []string{spool.Held}
)

func newParcel() *parcel { return parcels.Get().(*parcel) }

func (p *parcel) recycle() {
	clear(p.State)
	clear(p.slots)
	clear(p.Records)
	p.Records, p.arena, p.slots, p.Urgent = p.Records[:0], p.arena[:0], p.slots[:0], false
	parcels.Put(p)
}

// route adds a bulletin for the sinks that match it, and for also. One that none wants is held.
func (p *parcel) route(plan *plan, s *envelope.Sealed, also string) {
	if s.Held == "" {
		if p.lookup = plan.sinksFor(p.lookup[:0], s, also); len(p.lookup) == 0 {
			s.Held = envelope.Unmatched
		}
	}
	if s.Held != "" {
		p.add(s, heldSinks)
		return
	}
	if !slices.Equal(p.lookup, p.sinks) {
		p.sinks = slices.Clone(p.lookup)
	}
	p.add(s, p.sinks)
}

func (p *parcel) add(s *envelope.Sealed, sinks []string) {
	p.Records = append(p.Records, s.Record(&p.arena, sinks))
}

// seal adds an input's bulletins.
func (p *parcel) seal(plan *plan, stored *spool.Spool, input string, bulletins []plugins.Bulletin) error {
	size := 0
	for i := range bulletins {
		b := &bulletins[i]
		if len(b.Body) > plugins.MaxBulletin {
			return fmt.Errorf("a bulletin of %d bytes is over the limit of %s", len(b.Body), plugins.Size(plugins.MaxBulletin))
		}
		size += 2*len(b.Path) + 160
	}
	p.arena, p.Records, p.slots = slices.Grow(p.arena, size), slices.Grow(p.Records, len(bulletins)), slices.Grow(p.slots, len(bulletins))
	sealer, now := envelope.NewInputSealer(plan.Config, input), time.Now()
	files := versions{spool: stored}
	for i := range bulletins {
		s := sealer.Seal(&bulletins[i], now)
		if s.Timed && bulletins[i].WholeFile && files.isPutBack(&s) {
			s.ID = spool.ID(s.UUID)
		}
		if s.Timed && bulletins[i].Interval > 0 {
			p.slots = append(p.slots, bulletins[i])
			slot := &p.slots[len(p.slots)-1]
			slot.Station, slot.Kind = s.Station, s.Kind
		}
		p.route(plan, &s, "")
	}
	return nil
}

func (p *parcel) receipt() (r Receipt) {
	for i := range p.Records {
		switch rec := &p.Records[i]; {
		case rec.Repeat:
			r.Repeats++
		case rec.Sinks[0] == spool.Held:
			r.Held++
		default:
			r.Accepted++
		}
	}
	return r
}

// commit stores a batch, and keeps the spool's alarms true.
func (g *Gateway) commit(batch spool.Batch) error {
	err, to := g.spool.Append(batch), g.alarms.of("spool")
	switch {
	case errors.Is(err, spool.ErrFull):
		to.Alarm("full", "the spool is full, so intake is paused; delivery goes on",
			"restore the link, free disk space, or give up a backlog with `stationgate drop`")
	case err != nil:
		to.Alarm("write", "the spool cannot be written: "+err.Error(), "check the disk, and the folder's permissions")
	case !batch.Urgent:
		to.Clear("full")
		to.Clear("write")
	}
	return err
}

// commitWithSlots also enters the parcel's bulletins in the gap ledger, in the same transaction.
func (g *Gateway) commitWithSlots(input string, p *parcel) error {
	if len(p.slots) > 0 {
		tried := false
		err := g.ledger.Record(input, p.slots, func(changes map[string][]byte) error {
			batch := p.Batch
			tried, batch.State = true, scope{prefix: gapsScope}.into(maps.Clone(p.State), changes)
			return g.commit(batch)
		})
		if tried {
			return err
		}
		// A ledger that cannot be read must not keep bulletins out.
	}
	return g.commit(p.Batch)
}

// Submit accepts bulletins that an operator hands in.
func (g *Gateway) Submit(_ context.Context, bulletins []plugins.Bulletin) (Receipt, error) {
	p := newParcel()
	defer p.recycle()
	if err := p.seal(g.plan.Load(), g.spool, config.SubmitInput, bulletins); err != nil {
		return Receipt{}, err
	}
	return g.commitByHand(p)
}

// Import accepts envelopes from another gateway's export, as they are. If one is bad, none is taken.
func (g *Gateway) Import(_ context.Context, envelopes []plugins.Envelope) (Receipt, error) {
	p, plan := newParcel(), g.plan.Load()
	defer p.recycle()
	for i := range envelopes {
		e := &envelopes[i]
		s, err := envelope.Import(e)
		if err != nil {
			return Receipt{}, fmt.Errorf("bulletin %s: %w", s.UUID, err)
		}
		p.route(plan, &s, "")
	}
	return g.commitByHand(p)
}

func (g *Gateway) commitByHand(p *parcel) (Receipt, error) {
	if err := g.commit(p.Batch); err != nil {
		return Receipt{}, err
	}
	return p.receipt(), nil
}
