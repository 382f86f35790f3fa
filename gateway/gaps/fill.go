package gaps

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"stationgate/plugins"
)

const (
	// pieceSlots is the most that is asked for at once.
	pieceSlots = 60
	// maxTries is how often a living device is asked in vain before a slot is given up.
	maxTries = 5
)

// piece is a run of missing slots, both ends included.
type piece struct {
	name
	first, last int64
	arrivals    uint64 // of its device, once it had been asked in vain
}

// filler is the state of one call to Fill.
type filler struct {
	ledger *Ledger
	book   *book
	reach  time.Duration
	// A fruitless request waits here until its device gives a live bulletin. Only then does it count
	// as a try, so a dead line uses up none, and the tries are spread out with no timer.
	fruitless []piece
}

// Fill fetches the input's gaps, as far back as reach from each series' newest bulletin, until ctx
// ends. It returns at once if from answers plugins.ErrUnsupported, or if reach is 0.
func (l *Ledger) Fill(ctx context.Context, input string, reach time.Duration, from plugins.Backfiller) error {
	f := filler{ledger: l, book: l.book(input), reach: reach}
	l.setFillable(f.book, reach > 0)
	for reach > 0 && ctx.Err() == nil {
		err := f.step(ctx, from)
		if errors.Is(err, plugins.ErrUnsupported) {
			l.setFillable(f.book, false)
			return err
		}
		if err != nil {
			// Nothing is to be done, or the line or the disk is in trouble, which others report.
			select {
			case <-f.book.changed:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

func (l *Ledger) setFillable(b *book, fillable bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b.fillable = fillable
}

var errNoGap = errors.New("no gap to ask for")

// step asks for one piece.
func (f *filler) step(ctx context.Context, from plugins.Backfiller) error {
	if err := f.countTries(); err != nil {
		return err
	}
	s, p, ok := f.next()
	if !ok {
		return errNoGap
	}
	gap := plugins.Gap{Station: s.station, Device: s.device, Kind: s.kind, Interval: s.interval(), From: s.time(p.first), To: s.time(p.last)}
	if err := from.Backfill(ctx, gap); err != nil {
		return err
	}
	all := f.ledger.current(f.book)
	if s = all[p.name]; s == nil {
		return nil
	}
	if _, fruitful := s.before(p.last+1, p.last-p.first+1, mark.received); !fruitful {
		p.arrivals = arrivals(all, p.name)
		f.fruitless = append(f.fruitless, p)
	}
	return nil
}

// arrivals counts the live bulletins of n's device, in all of its series.
func arrivals(all map[name]*series, n name) (sum uint64) {
	for other, s := range all {
		if other.station == n.station && other.device == n.device {
			sum += s.arrivals
		}
	}
	return sum
}

func (f *filler) countTries() error {
	all := f.ledger.current(f.book)
	var tried, waiting []piece
	for _, p := range f.fruitless {
		if arrivals(all, p.name) == p.arrivals {
			waiting = append(waiting, p)
		} else {
			tried = append(tried, p)
		}
	}
	if len(tried) == 0 {
		return nil
	}
	err := f.ledger.update(f.book, f.ledger.set, func(e *edit) {
		for _, p := range tried {
			if e.series[p.name] != nil {
				e.draft(p.name).countTry(p)
			}
		}
	})
	if err == nil {
		f.fruitless = waiting
	}
	return err
}

func (d *draft) countTry(p piece) {
	for slot := p.first; slot <= p.last; slot++ {
		switch m := d.at(slot); {
		case m.state() != missing:
		case m&tryBits >= (maxTries-1)*oneTry:
			d.set(slot, unfillable)
		default:
			d.set(slot, m+oneTry)
		}
	}
}

func (l *Ledger) set(changes map[string][]byte) error {
	if len(changes) == 0 {
		return nil
	}
	return l.store.Set(changes)
}

// next picks the piece that is worth most: hours before minutes, and the newest first.
func (f *filler) next() (best *series, chosen piece, found bool) {
	for _, s := range f.ledger.current(f.book) {
		p, ok := f.newest(s)
		if ok && (!found || p.seconds > chosen.seconds || p.seconds == chosen.seconds && p.last > chosen.last) {
			best, chosen, found = s, p, true
		}
	}
	return best, chosen, found
}

func (f *filler) newest(s *series) (p piece, found bool) {
	if s.summary().Missing == 0 {
		return p, false
	}
	oldest := s.head - int64(f.reach/s.interval())
	s.backward(s.head-s.span(), s.head+s.span(), func(slot int64, m mark) bool {
		due := m.state() == missing && (slot >= oldest || m&wanted != 0) &&
			!slices.ContainsFunc(f.fruitless, func(w piece) bool { return w.first <= slot && slot <= w.last && w.name == s.name })
		switch {
		case due && !found:
			p, found = piece{name: s.name, first: slot, last: slot}, true
		case due && slot == p.first-1:
			p.first = slot
		default:
			return !found
		}
		return p.last-p.first+1 < pieceSlots
	})
	return p, found
}

// Ask has a range fetched again: every slot in it without a bulletin, those given up and those
// from before the series began too, up to 31 days back. A zero time leaves that end open. Kinds may
// hold wildcards, and none means all, as no input does. It returns how many slots will be asked for.
func (l *Ledger) Ask(input string, from, to time.Time, kinds []string) (slots int, err error) {
	if !to.IsZero() && to.Before(from) {
		return 0, errBackwards
	}
	l.mu.Lock()
	books := slices.DeleteFunc(slices.Collect(maps.Values(l.books)), func(b *book) bool { return !b.fillable || input != "" && b.input != input })
	l.mu.Unlock()
	if len(books) == 0 {
		return 0, errors.New("there is no history to fetch: that takes a serial input with a dialect, and backfill above 0")
	}
	for _, b := range books {
		err := l.update(b, l.set, func(e *edit) {
			for n := range e.series {
				if len(kinds) == 0 || slices.ContainsFunc(kinds, func(k string) bool { ok, _ := path.Match(k, n.kind); return ok }) {
					slots += e.draft(n).want(from, to)
				}
			}
		})
		if err != nil {
			return 0, fmt.Errorf("noting what to fetch: %w", err)
		}
	}
	return slots, nil
}

func (d *draft) want(from, to time.Time) (slots int) {
	first, last := d.slots(from, to)
	if to.IsZero() {
		last = d.head
	}
	for slot := max(first, d.head-d.span()); slot <= min(last, d.head); slot++ {
		if !d.at(slot).received() {
			d.set(slot, missing|wanted)
			slots++
		}
	}
	d.prune()
	return slots
}
