// Package stored is what an operator can do with the bulletins in the spool: list, follow, export, resend
// and drop them. It reads the spool itself, and writes through package ingest.
package stored

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"math"
	"path"
	"slices"
	"time"

	"stationgate/gateway/envelope"
	"stationgate/gateway/ingest"
	"stationgate/plugins"
	"stationgate/spool"
)

// Store is the bulletins of one spool.
type Store struct {
	spool  *spool.Spool
	writer *ingest.Writer
	recall func(sink string) // tells a sink that some of its backlog is no longer owed
	log    *slog.Logger
}

// New returns the store of a spool. It calls recall for each sink that it takes bulletins from.
func New(sp *spool.Spool, writer *ingest.Writer, recall func(sink string), log *slog.Logger) *Store {
	return &Store{sp, writer, recall, log}
}

// Selection chooses stored bulletins. Its zero value chooses all.
type Selection struct {
	From, To time.Time // of OBSTime, both included
	Kinds    []string  // wildcards
	Sink     string    // owed or delivered to this sink; with Held, refused by it
	Held     bool
	Damaged  bool   // with Held, only those that are held for a fault of their own
	Owed     bool   // not yet delivered
	Before   uint64 // only Tickets below this one; 0 is no limit
	Newest   int    // only so many, newest first
	Once     bool   // only the first record of each

	HasStation func(station string) bool // nil is every station
}

// Bulletin is a bulletin in the spool, and where it stands.
type Bulletin struct {
	Envelope  plugins.Envelope `json:"envelope"`
	Owed      []string         `json:"owed"`
	Delivered []string         `json:"delivered"`
	Held      string           `json:"held"`    // the reason
	HeldBy    string           `json:"held_by"` // the sink that gave it
}

func (sel Selection) search() spool.Search {
	search := spool.Search{From: math.MinInt64, To: math.MaxInt64, Owed: sel.Held || sel.Owed, Descending: sel.Newest > 0}
	if !sel.From.IsZero() {
		search.From = sel.From.Unix()
	}
	if !sel.To.IsZero() {
		search.To = sel.To.Unix()
	}
	search.Kind, search.Sink, search.BeforeSeq = sel.HasKind, sel.covers, sel.Before
	return search
}

// HasKind reports whether it selects bulletins of this kind.
func (sel Selection) HasKind(kind string) bool {
	return len(sel.Kinds) == 0 || slices.ContainsFunc(sel.Kinds, func(wildcard string) bool { ok, _ := path.Match(wildcard, kind); return ok })
}

// covers reports whether the selection is about a sink's queues.
func (sel Selection) covers(sink string) bool {
	switch {
	case sel.Held:
		return sink == spool.Held
	case sel.Sink != "":
		return sink == sel.Sink
	}
	return !sel.Owed || sink != spool.Held
}

// found is a record that a selection chose. Holding or resending a bulletin gives it a further one.
type found struct {
	spool.Item
	spool.Standing
	envelope.Sealed
	again bool // an earlier record in this walk stands for it
}

// bulletinSet remembers bulletins, each under any tags, in a few bytes.
type bulletinSet map[uint64]bool

var setSeed = maphash.MakeSeed()

// key takes in the ID too, since another maker's sender may give one UUID to several bulletins.
func (bulletinSet) key(f *found, tag string) uint64 {
	return maphash.Comparable(setSeed, [2]spool.ID{spool.ID(f.UUID), f.ID}) + maphash.String(setSeed, tag)
}

func (set bulletinSet) add(f *found, tag string) { set[set.key(f, tag)] = true }

func (set bulletinSet) has(f *found, tag string) bool { return set[set.key(f, tag)] }

var errEnough = errors.New("enough")

func (s *Store) walk(ctx context.Context, sel Selection, search spool.Search, visit func(*found) error) error {
	if _, known := s.writer.Routes().Config.Sinks[sel.Sink]; sel.Sink != "" && !known && !s.spool.Knows(sel.Sink) {
		return fmt.Errorf("there is no sink named %q: `stationgate status` lists them", sel.Sink)
	}
	var opener envelope.Opener
	var f found
	count, seen := 0, bulletinSet{}
	err := s.spool.Walk(search, func(it spool.Item, standing spool.Standing) (err error) {
		f.Item, f.Standing = it, standing
		if f.Sealed, err = opener.Open(it.Record()); err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		if sel.HasStation != nil && !sel.HasStation(f.Station) {
			return nil
		}
		if sel.Held && (sel.Sink != "" && f.HeldBy != sel.Sink || sel.Damaged && !f.Damaged()) {
			return nil
		}
		tag := ""
		if f.Held != "" && !sel.Once {
			tag = spool.Held // it stands for no record that was sent
		}
		if f.again = seen.has(&f, tag); f.again && (sel.Once || len(f.Owed) == 0) {
			return nil
		}
		seen.add(&f, tag)
		if err := visit(&f); err != nil {
			return err
		}
		if count++; count == sel.Newest {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// NextTicket returns the Ticket that the next bulletin will get.
func (s *Store) NextTicket() uint64 { return s.spool.NextSeq() }

// List visits the chosen bulletins in the order in which they were accepted.
func (s *Store) List(ctx context.Context, sel Selection, visit func(Bulletin) error) error {
	return s.walk(ctx, sel, sel.search(), lister(visit))
}

func lister(visit func(Bulletin) error) func(*found) error {
	printer, now := envelope.NewPrinter(envelope.Style{}), time.Now()
	return func(f *found) error {
		owed := slices.DeleteFunc(f.Owed, func(sink string) bool { return sink == spool.Held })
		return visit(Bulletin{printer.Export(&f.Sealed, f.Seq(), now), owed, f.Delivered, f.Held, f.HeldBy})
	}
}

// Follow visits each bulletin that is accepted from now on, until ctx ends.
func (s *Store) Follow(ctx context.Context, visit func(Bulletin) error) error {
	search := Selection{}.search()
	search.FromSeq = s.spool.NextSeq()
	for {
		changed, list := s.spool.Changed(), lister(visit)
		err := s.walk(ctx, Selection{}, search, func(f *found) error {
			search.FromSeq = f.Seq() + 1
			return list(f)
		})
		if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Drop gives up the chosen bulletins that are owed, or with sel.Held those that are held, and counts
// them by kind. Their space is freed as that of delivered ones is.
func (s *Store) Drop(ctx context.Context, sel Selection, dryRun bool) (map[string]int, error) {
	sel.Owed = true
	byKind, emptied := map[string]int{}, map[string]bool{}
	err := s.walk(ctx, sel, sel.search(), func(f *found) error {
		if !f.again {
			byKind[f.Kind]++
		}
		for _, sink := range f.Owed {
			if !dryRun && sel.covers(sink) {
				s.spool.Settle(sink, []spool.Item{f.Item}, spool.GivenUp)
				emptied[sink] = true
			}
		}
		return nil
	})
	if !dryRun {
		s.spool.Recheck()
		for sink := range emptied {
			s.recall(sink)
		}
		s.log.Warn("bulletins dropped by an operator", "by_kind", byKind, "sink", sel.Sink, "held", sel.Held)
		_ = s.spool.Sync() // on a full disk it is saved once the drop has made room
	}
	return byKind, err
}
