// Package figures keeps, for 13 months, what became of every slot: whether its bulletin came, and how
// long each sink took to confirm it. It makes reports of that, for any zone and any deadline.
//
// The state of a recent slot is in the ledger of package gaps, and moves here when it leaves the ledger,
// in the same commit. Confirmations are stored with the next bulletin, or else just before the spool
// would save them, which then has nothing left to save. So neither adds a commit.
//
// All is in the spool's state, as one small value for each day, series and sink. Memory holds only the
// confirmations that are not stored yet, and a report reads only its own days. Nothing is kept for each
// series, so their number costs only disk.
package figures

import (
	"encoding/binary"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"stationgate/gateway/gaps"
)

const (
	// KeepDays is 13 months and a little, by the spool's age, so that no wrong clock deletes anything.
	KeepDays = 400
	// saveDelay is shorter than the half second after which the spool saves confirmations by itself.
	saveDelay, retryDelay = 400 * time.Millisecond, 5 * time.Second
)

// Store is the spool's key-value state. The keys of this package start with "f/".
type Store interface {
	gaps.Store
	Get(key string) ([]byte, error) // nil when absent
}

// Figures is the record of slots and confirmations. It is safe for concurrent use.
type Figures struct {
	Ledger *gaps.Ledger

	store     Store
	age       func() time.Duration
	writing   sync.Mutex   // held from reading the values of confirmations until their commit has returned
	expiredOn atomic.Int64 // the day of the spool's age on which old days were last deleted

	mu      sync.Mutex
	pending confirmations
	saving  confirmations // in a commit that has not returned
	timer   *time.Timer
	closed  bool
}

// Open reads the ledger, and returns it within the figures that take over its old slots. It writes nothing.
func Open(store Store, age func() time.Duration) (f *Figures, err error) {
	f = &Figures{store: store, age: age}
	f.expiredOn.Store(-1)
	f.Ledger, err = gaps.Open(store, age, f.archive)
	return f, err
}

func (f *Figures) ageInDays() int64 { return int64(f.age() / (daySeconds * time.Second)) }

// archive implements gaps.Archive.
func (f *Figures) archive(all []gaps.Map, changes map[string][]byte) {
	days := map[name]*day{}
	for _, m := range all {
		var d *day
		for i, letter := range []byte(m.Slots) {
			if letter == gaps.Unexpected {
				continue
			}
			at := m.From.Unix() + int64(i)*m.Interval
			if d == nil || d.number != at/daySeconds {
				n := name{number: at / daySeconds, ID: m.ID}
				if days[n] == nil {
					days[n] = f.read(n)
				}
				d = days[n]
				d.phase, d.upgraded = at%m.Interval, max(d.upgraded, m.Upgraded.Unix())
			}
			slot := &d.values[at/m.Interval-d.firstSlot()]
			*slot = mergeState(*slot, uint16(letter))
		}
	}
	for _, d := range days {
		f.write(d, changes)
	}
}

// mergeState joins two accounts of a slot. A bulletin that has come stays so.
func mergeState(older, newer uint16) uint16 {
	if older == gaps.Live || older == gaps.Backfilled || newer == 0 || newer == gaps.Unexpected {
		return older
	}
	return newer
}

// read returns a stored day. One that cannot be read starts empty: the spool is reporting the damage,
// and figures must not keep bulletins out.
func (f *Figures) read(n name) *day {
	value, _ := f.store.Get(n.key())
	return decode(n, value)
}

func (f *Figures) write(d *day, changes map[string][]byte) {
	changes[d.key()] = d.encode()
	changes[stampKey(d.number)] = binary.AppendVarint(nil, f.ageInDays())
}

// expire deletes the days to which nothing has been added for KeepDays, a few at a time. It reports whether none is left.
func (f *Figures) expire(changes map[string][]byte) (done bool) {
	const atOnce = 7
	var old []string
	err := f.store.Scan(stampPrefix, func(key string, value []byte) error {
		if written, _ := binary.Varint(value); f.ageInDays()-written > KeepDays && changes[key] == nil {
			old = append(old, key)
		}
		return nil
	})
	for _, stamp := range old[:min(len(old), atOnce)] {
		if f.store.Scan(dayPrefix+stamp[len(stampPrefix):]+"/", func(key string, _ []byte) error { changes[key] = nil; return nil }) == nil {
			changes[stamp] = nil
		}
	}
	return err != nil || len(old) <= atOnce // after an error it is tried again tomorrow
}

// With calls commit once, with state and whatever the figures have to store. It does not change state,
// and never waits for another commit.
func (f *Figures) With(state map[string][]byte, commit func(state map[string][]byte) error) error {
	f.mu.Lock()
	idle := len(f.pending) == 0 && f.expiredOn.Load() == f.ageInDays()
	f.mu.Unlock()
	if idle || !f.writing.TryLock() {
		return commit(state)
	}
	defer f.writing.Unlock()
	return f.save(state, commit)
}

// save needs writing.
func (f *Figures) save(state map[string][]byte, commit func(map[string][]byte) error) error {
	f.mu.Lock()
	taken := f.pending
	f.pending, f.saving = nil, taken
	f.mu.Unlock()

	changes, today, expired := map[string][]byte{}, f.ageInDays(), true
	maps.Copy(changes, state)
	for n, list := range taken {
		if d := f.read(n); d.confirm(list) {
			f.write(d, changes)
		}
	}
	if f.expiredOn.Load() != today {
		expired = f.expire(changes)
	}
	err := commit(changes)

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.saving = nil; err != nil {
		f.pending = joined(taken, f.pending)
	} else if expired {
		f.expiredOn.Store(today)
	}
	return err
}

// flush stores the confirmations in a commit of their own.
func (f *Figures) flush() error {
	f.writing.Lock()
	defer f.writing.Unlock()
	f.mu.Lock()
	idle := len(f.pending) == 0
	f.mu.Unlock()
	if idle {
		return nil
	}
	return f.save(nil, f.store.Set)
}

// flushIn needs mu.
func (f *Figures) flushIn(delay time.Duration) {
	if f.timer != nil {
		f.timer.Stop()
	}
	if f.closed {
		return
	}
	f.timer = time.AfterFunc(delay, func() {
		if f.flush() != nil { // a spool that cannot be written has its own alarm
			f.mu.Lock()
			defer f.mu.Unlock()
			f.flushIn(retryDelay)
		}
	})
}

// Close stores the last confirmations.
func (f *Figures) Close() error {
	f.mu.Lock()
	f.closed = true
	f.flushIn(0)
	f.mu.Unlock()
	return f.flush()
}
