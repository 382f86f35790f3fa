// Package gaps keeps the ledger of expected against received bulletins, and has what is missing
// fetched from a device's history.
//
// A series is what one device gives of one kind at one interval, and a slot is one such interval.
// A slot is missing when it lies between two confirmed bulletins. A bulletin is confirmed when
// something else supports its time: another bulletin shortly before it, or the PC's clock. So no
// single wrong time, on either side, opens a gap, and a wrong PC clock hides none.
//
// A slot after the newest bulletin is missing once it is overdue, by the rhythm that the series has
// shown. That is worked out whenever the ledger is read, and is never stored.
//
// It keeps its state through [Store], and of this module it imports only the contract.
package gaps

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"stationgate/plugins"
)

const (
	// maxSeries bounds the series of one input. Further ones are forwarded, but not followed.
	maxSeries = 256
	// A series is forgotten once the daemon has run this long without hearing of it, unless it is
	// still expected. The shorter time holds for all when there is no room for a new one.
	forgetAfter, forgetWhenFull = 31 * 24 * time.Hour, 25 * time.Hour
)

// Store is the spool's key-value state. The ledger's keys start with "g/".
type Store interface {
	Scan(prefix string, visit func(key string, value []byte) error) error
	Set(changes map[string][]byte) error // durable; nil deletes
}

// Archive takes the slots that leave the ledger. It adds what it wants stored to changes, which are
// committed as the slots leave. Calls for one input never overlap.
type Archive func(slots []Map, changes map[string][]byte)

// Ledger knows the state of every recent slot. It is safe for concurrent use.
type Ledger struct {
	// Configured says whether an input is in the config; nil means that all are. Set it before the ledger is used.
	Configured func(input string) bool

	store   Store
	age     func() time.Duration
	archive Archive
	opened  int64 // the age then, in seconds

	mu     sync.Mutex // never held during I/O
	inputs map[string]*inputLedger
}

// inputLedger is one input's part of the ledger.
type inputLedger struct {
	input   string
	changed chan struct{} // wakes Fill
	writing sync.Mutex    // held from the first edit until its commit has returned

	// Under Ledger.mu. The map and its series are replaced, never changed.
	series     map[seriesName]*series
	committing map[seriesName]*series // what series will be if the commit under way succeeds
	intervals  []int64                // in seconds, of every series that it has had
	fillable   bool
}

func (b *inputLedger) noteInterval(n seriesName) {
	if !slices.Contains(b.intervals, n.seconds) {
		b.intervals = append(b.intervals, n.seconds)
	}
}

// Open reads the ledger. It skips entries that make no sense: at worst a gap then goes unnoticed.
// Age is a clock that never jumps, and goes on across restarts. Archive may be nil.
func Open(store Store, age func() time.Duration, archive Archive) (*Ledger, error) {
	l := &Ledger{store: store, age: age, archive: archive, inputs: map[string]*inputLedger{}}
	now := l.now()
	l.opened = now.age
	err := store.Scan(scope, func(key string, value []byte) error {
		if input, n, part, ok := parseKey(key); ok {
			b := l.of(input)
			if b.series[n] == nil {
				b.series[n] = newSeries(input, n)
				b.noteInterval(n)
			}
			b.series[n].load(part, value)
			b.series[n].rhythm.rebase(now)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the ledger of gaps: %w", err)
	}
	return l, nil
}

func (l *Ledger) now() moment { return moment{time.Now().Unix(), int64(l.age() / time.Second)} }

// of returns an input's part of the ledger, and adds it if it is new.
func (l *Ledger) of(input string) *inputLedger {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inputs[input] == nil {
		l.inputs[input] = &inputLedger{input: input, changed: make(chan struct{}, 1), series: map[seriesName]*series{}}
	}
	return l.inputs[input]
}

func (l *Ledger) current(b *inputLedger) map[seriesName]*series {
	l.mu.Lock()
	defer l.mu.Unlock()
	return b.series
}

// all returns every series, in a stable order.
func (l *Ledger) all() []*series {
	var all []*series
	l.mu.Lock()
	for _, b := range l.inputs {
		all = slices.AppendSeq(all, maps.Values(b.series))
	}
	l.mu.Unlock()
	slices.SortFunc(all, func(a, b *series) int { return cmp.Compare(a.key, b.key) })
	return all
}

// Record works out the ledger's changes for bulletins, which have Station and Kind filled in, and
// calls commit once, to store them in one transaction with the bulletins. If commit fails nothing
// is remembered. Only other writers for the same input wait while it runs.
func (l *Ledger) Record(input string, bulletins []plugins.Bulletin, commit func(changes map[string][]byte) error) error {
	if !slices.ContainsFunc(bulletins, func(b plugins.Bulletin) bool { return hasSlot(&b) }) {
		return commit(nil)
	}
	return l.update(l.of(input), commit, func(e *edit) {
		now, clocks := time.Now(), l.now()
		e.forgetSilent(now)
		var d *draft
		for i := range bulletins {
			b := &bulletins[i]
			if !hasSlot(b) {
				continue
			}
			if n := (seriesName{b.Station, b.Device, b.Kind, int64(b.Interval / time.Second)}); d == nil || d.seriesName != n {
				if d = e.draft(n); d == nil {
					continue
				}
				d.heard = now
			}
			d.receive(b.Observed.Unix(), b.Backfill, clocks)
		}
	})
}

// Prune forgets the series of inputs that are gone, once they are older than the horizon. Until
// then an input that comes back finds its gaps.
func (l *Ledger) Prune() error {
	for _, s := range l.all() {
		if l.Configured == nil || l.Configured(s.input) || time.Since(s.time(s.head)) <= horizon {
			continue
		}
		err := l.update(l.of(s.input), l.store.Set, func(e *edit) { e.forget(s) })
		if err != nil {
			return fmt.Errorf("pruning the ledger of gaps: %w", err)
		}
	}
	return nil
}

// Retire says that a series has ended for good. Nothing after its newest bulletin is then expected,
// until it gives a new live one.
func (l *Ledger) Retire(id ID) error {
	n, found := seriesName{id.Station, id.Device, id.Kind, id.Interval}, false
	err := l.update(l.of(id.Input), l.set, func(e *edit) {
		if found = e.series[n] != nil; found {
			d := e.draft(n)
			end := arrival{observed: d.time(d.overdue(l.now(), l.opened).newest).Unix()}
			d.retired, d.rhythm, d.changed = true, rhythm{current: end, latest: d.rhythm.latest}, true
		}
	})
	if err == nil && !found {
		return fmt.Errorf("input %s has no such series of %s", id.Input, id.Kind)
	}
	return err
}

func hasSlot(b *plugins.Bulletin) bool {
	const longestName = 128
	return b.Interval >= time.Second && b.Interval <= horizon && !b.Observed.IsZero() && b.Fault == "" &&
		len(b.Station)+len(b.Device)+len(b.Kind) <= 3*longestName
}

// edit is one input's ledger as it will be if the commit succeeds.
type edit struct {
	input   string
	series  map[seriesName]*series
	drafts  map[seriesName]*draft
	changes map[string][]byte
	dropped []Map
}

func (l *Ledger) update(b *inputLedger, commit func(map[string][]byte) error, change func(*edit)) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	e := edit{b.input, maps.Clone(l.current(b)), map[seriesName]*draft{}, map[string][]byte{}, nil}
	change(&e)
	for _, d := range e.drafts {
		d.save(e.changes)
		e.archive(d.series, d.dropped)
	}
	if len(e.dropped) > 0 && l.archive != nil {
		l.archive(e.dropped, e.changes)
	}
	l.mu.Lock()
	b.committing = e.series
	for n := range e.drafts {
		b.noteInterval(n)
	}
	l.mu.Unlock()
	err := commit(e.changes)
	l.mu.Lock()
	if b.committing = nil; err == nil {
		b.series = e.series
	}
	l.mu.Unlock()
	if err != nil {
		return err
	}
	plugins.Wake(b.changed)
	return nil
}

// draft returns the series for changing, or nil if it is new and there is no room.
func (e *edit) draft(n seriesName) *draft {
	if d := e.drafts[n]; d != nil {
		return d
	}
	old := e.series[n]
	if old == nil {
		if len(e.series) >= maxSeries {
			return nil
		}
		old = newSeries(e.input, n)
	}
	d := old.draft()
	e.drafts[n], e.series[n] = d, d.series
	return d
}

func (e *edit) forgetSilent(now time.Time) {
	full := len(e.series) >= maxSeries
	for _, s := range e.series {
		if silent := now.Sub(s.heard); full && silent > forgetWhenFull || s.rhythm.deliveries == 0 && silent > forgetAfter {
			e.forget(s)
		}
	}
}
