package gaps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"stationgate/plugins"
)

const (
	// requestSlots is the most that is asked for at once.
	requestSlots = 60
	// maxTries is how often a working device is asked for a slot before that is given up.
	maxTries = 5
)

// request is a run of missing slots to ask for at once, both ends included.
type request struct {
	seriesName
	first, last int64
	tries       mark   // of the slot that has had the fewest
	arrivals    uint64 // the count of its device's live bulletins when the request came back empty
}

// filler is the state of one call to Fill.
type filler struct {
	ledger *Ledger
	input  *inputLedger
	maxAge time.Duration
	// A request that brought nothing waits here until its device gives a live bulletin. Only then does it
	// count as a try. So a dead line uses up no tries, and they are spread out without a timer.
	unanswered []request
	misses     int // counts the requests that brought nothing, since there was last nothing to ask for
}

// Fill fetches the input's gaps, up to maxAge before each series' newest bulletin, until ctx
// ends. It returns at once if from answers plugins.ErrUnsupported, or if maxAge is 0.
func (l *Ledger) Fill(ctx context.Context, input string, maxAge time.Duration, from plugins.Backfiller) error {
	f := filler{ledger: l, input: l.of(input), maxAge: maxAge}
	l.setFillable(f.input, maxAge > 0)
	for maxAge > 0 && ctx.Err() == nil {
		err := f.step(ctx, from)
		if errors.Is(err, plugins.ErrUnsupported) {
			l.setFillable(f.input, false)
			return err
		}
		if err != nil {
			// Nothing is to be done, or the line or the disk is in trouble, which others report.
			select {
			case <-f.input.changed:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

func (l *Ledger) setFillable(b *inputLedger, fillable bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b.fillable = fillable
}

var errNoGap = errors.New("no gap to ask for")

// step makes one request.
func (f *filler) step(ctx context.Context, from plugins.Backfiller) error {
	if err := f.countTries(); err != nil {
		return err
	}
	s, p, ok := f.next()
	if !ok {
		f.misses = 0
		return errNoGap
	}
	gap := plugins.Gap{Station: s.station, Device: s.device, Kind: s.kind, Interval: s.interval(), From: s.time(p.first), To: s.time(p.last)}
	if err := from.Backfill(ctx, gap); err != nil {
		return err
	}
	all := f.ledger.current(f.input)
	if s = all[p.seriesName]; s == nil {
		return nil
	}
	if _, answered := s.before(p.last+1, p.last-p.first+1, mark.received); !answered {
		p.arrivals = arrivals(all, p.seriesName)
		f.unanswered = append(f.unanswered, p)
		f.misses++
	}
	return nil
}

// arrivals counts the live bulletins of n's device, in all of its series.
func arrivals(all map[seriesName]*series, n seriesName) (sum uint64) {
	for other, s := range all {
		if other.station == n.station && other.device == n.device {
			sum += s.arrivals
		}
	}
	return sum
}

func (f *filler) countTries() error {
	all := f.ledger.current(f.input)
	var tried, waiting []request
	for _, p := range f.unanswered {
		if arrivals(all, p.seriesName) == p.arrivals {
			waiting = append(waiting, p)
		} else {
			tried = append(tried, p)
		}
	}
	if len(tried) == 0 {
		return nil
	}
	err := f.ledger.update(f.input, f.ledger.set, func(e *edit) {
		for _, p := range tried {
			if e.series[p.seriesName] != nil {
				e.draft(p.seriesName).countTry(p)
			}
		}
	})
	if err == nil {
		f.unanswered = waiting
	}
	return err
}

func (d *draft) countTry(p request) {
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

// next picks the most urgent request.
func (f *filler) next() (best *series, chosen request, found bool) {
	for _, s := range f.ledger.current(f.input) {
		for _, p := range f.requests(s) {
			if !found || f.compare(p, chosen) > 0 {
				best, chosen, found = s, p, true
			}
		}
	}
	return best, chosen, found
}

// compare is positive if a is more urgent than b. What has been tried least goes first, then hours before
// minutes, and the newest. But each hole that the device cannot fill costs a timeout, and there may be hundreds.
// So an empty answer passes the turn to the longest gap, which is most likely an outage, and then to the latest.
func (f *filler) compare(a, b request) int {
	longer, later := cmp.Compare(a.last-a.first, b.last-b.first), cmp.Compare(a.last*a.seconds, b.last*b.seconds)
	slower := cmp.Compare(a.seconds, b.seconds)
	return cmp.Or(cmp.Compare(b.tries, a.tries), [...]int{slower, longer, later}[f.misses%3], slower, later)
}

// requests returns all that can be asked of a series now.
func (f *filler) requests(s *series) (all []request) {
	if s.summary().Missing == 0 {
		return nil
	}
	waiting := map[int64]bool{}
	for _, p := range f.unanswered {
		for slot := p.first; slot <= p.last && p.seriesName == s.seriesName; slot++ {
			waiting[slot] = true
		}
	}
	oldest := s.head - int64(f.maxAge/s.interval())
	s.backward(s.head-s.horizonSlots(), s.head+s.horizonSlots(), func(slot int64, m mark) bool {
		if m.state() != missing || slot < oldest && m&wanted == 0 || waiting[slot] {
			return true
		}
		if n := len(all) - 1; n >= 0 && slot == all[n].first-1 && all[n].last-slot < requestSlots {
			all[n].first, all[n].tries = slot, min(all[n].tries, m&tryBits)
		} else {
			all = append(all, request{seriesName: s.seriesName, first: slot, last: slot, tries: m & tryBits})
		}
		return true
	})
	return all
}

// Ask has a range fetched again: every slot in it without a bulletin, those given up and those
// from before the series began too, up to 31 days back. A zero time leaves that end open. It takes
// the series that fit. An empty input means all. It returns how many slots will be asked for.
func (l *Ledger) Ask(input string, from, to time.Time, fits func(ID) bool) (slots int, err error) {
	if !to.IsZero() && to.Before(from) {
		return 0, errBackwards
	}
	l.mu.Lock()
	inputs := slices.DeleteFunc(slices.Collect(maps.Values(l.inputs)), func(b *inputLedger) bool { return !b.fillable || input != "" && b.input != input })
	l.mu.Unlock()
	if len(inputs) == 0 {
		return 0, errors.New("there is no history to fetch: that takes a serial input with a dialect, and backfill above 0")
	}
	for _, b := range inputs {
		err := l.update(b, l.set, func(e *edit) {
			for n, s := range e.series {
				if fits(s.id()) {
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
	for slot := max(first, d.head-d.horizonSlots()); slot <= min(last, d.head); slot++ {
		if !d.at(slot).received() {
			d.set(slot, missing|wanted)
			slots++
		}
	}
	d.prune()
	return slots
}
