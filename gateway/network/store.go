package network

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"stationgate/gateway/figures"
)

// The ledger's keys. They belong to the spool's format.
const (
	journalPrefix = "r/j/" // and a number: the arrivals of one commit
	stationPrefix = "r/s/" // and a station: its record, as JSON
	inputPrefix   = "r/i/" // and an input: when it was listened to, as JSON
	repairPrefix  = "r/q/" // and a station: what it has been asked for, as JSON
	dayPrefix     = "r/d/" // and a day, a part and a station
	stampPrefix   = "r/t/" // and a day: the spool's age, in days, when that day was last written
	listedKey     = "r/l"  // when each station, and each of its kinds, was first listed, as JSON

	arrivalsPart, accountPart = "/b/", "/a/"
)

const (
	// The journal is folded once it has so many arrivals for each station, within these limits, or so many entries.
	foldPerStation, leastFold, mostFold, mostEntries = 60, 20_000, 1_000_000, 20_000
	// foldStations is how many stations one commit of a fold has.
	foldStations = 500
)

func dayKey(number int64, part, station string) string {
	return dayPrefix + strconv.FormatInt(number, 10) + part + station
}

// get returns a stored value. One that cannot be read is empty: the spool is reporting the damage, and the
// ledger must not keep bulletins out.
func (l *Ledger) get(key string) []byte {
	value, _ := l.store.Get(key)
	return value
}

func encodeJSON(value any) []byte {
	p, _ := json.Marshal(value) // It is plain data, which always encodes.
	return p
}

func (l *Ledger) ageInDays() int64 { return int64(l.age() / (daySeconds * time.Second)) }

func (l *Ledger) stamp(number int64, changes map[string][]byte) {
	changes[stampPrefix+strconv.FormatInt(number, 10)] = binary.AppendVarint(nil, l.ageInDays())
}

// load reads the inputs and the stations, and then applies the journal.
func (l *Ledger) load() error {
	_ = json.Unmarshal(l.get(listedKey), &l.listedSince) // Without it, the list counts from now.
	err := l.store.Scan(inputPrefix, func(key string, value []byte) error {
		in := l.listenerOf(key[len(inputPrefix):])
		in.down = json.Unmarshal(value, in) == nil && key != inputPrefix+carried
		return nil
	})
	if err != nil {
		return err
	}
	err = l.store.Scan(stationPrefix, func(key string, value []byte) error {
		if st := (&station{id: key[len(stationPrefix):]}); json.Unmarshal(value, st) == nil {
			l.stations[st.id], l.lastEntry = st, max(l.lastEntry, st.Applied)
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer func() {
		for _, st := range l.stations {
			st.arrived, st.arrivedLate = 0, 0
		}
	}()
	return l.store.Scan(journalPrefix, func(key string, value []byte) error {
		e := decodeEntry(key, value)
		in := l.listenerOf(e.input)
		in.Listened, in.Until = max(in.Listened, e.listened), max(in.Until, e.at)
		l.apply(e)
		return nil
	})
}

// dayOf returns a station's arrivals on a day, with those that are still in the journal. It needs mu or writing.
func (l *Ledger) dayOf(st *station, number int64) day {
	d := decodeDay(number, l.get(dayKey(number, arrivalsPart, st.id)))
	for _, s := range st.Series {
		var a *arrivals
		for _, p := range s.pending {
			if p.observed()/daySeconds != number {
				continue
			}
			if a == nil {
				a = d.of(s.ID)
			}
			a.add(p.observed(), p.delay())
		}
		// A bulletin that comes days late does not change the interval of its day.
		if a != nil && (a.interval == 0 || number == s.Last/daySeconds && s.Interval < a.interval) {
			a.interval = s.Interval
		}
	}
	return d
}

func (l *Ledger) isFoldDue() bool {
	return l.unfolded >= min(max(leastFold, foldPerStation*len(l.stations)), mostFold) || len(l.journal) >= mostEntries
}

// fold moves the journal into the stations' days. A station's record is stored with its days, and says which
// entries they include, so a fold may stop after any of its commits. It needs writing.
func (l *Ledger) fold() error {
	changed := slices.DeleteFunc(slices.Collect(maps.Values(l.stations)), func(st *station) bool { return !st.changed })
	for part := range slices.Chunk(changed, foldStations) {
		changes := map[string][]byte{}
		for _, st := range part {
			for _, number := range st.pendingDays() {
				changes[dayKey(number, arrivalsPart, st.id)] = l.dayOf(st, number).encode(number)
				l.stamp(number, changes)
			}
			changes[stationPrefix+st.id] = encodeJSON(st)
		}
		if err := l.store.Set(changes); err != nil {
			return err
		}
		l.mu.Lock()
		for _, st := range part {
			st.changed = false
			for _, s := range st.Series {
				s.pending = nil
			}
		}
		l.mu.Unlock()
	}
	changes := l.listenerChanges()
	for _, number := range l.journal {
		changes[journalKey(number)] = nil
	}
	l.expire(changes)
	if err := l.store.Set(changes); err != nil {
		return err
	}
	l.journal, l.unfolded = nil, 0
	return nil
}

// expire deletes one day to which nothing has been added for figures.KeepDays, and the stations that have not
// been heard for as long. After an error, the next fold tries again.
func (l *Ledger) expire(changes map[string][]byte) {
	var old string
	_ = l.store.Scan(stampPrefix, func(key string, value []byte) error {
		if written, _ := binary.Varint(value); l.ageInDays()-written > figures.KeepDays {
			old = key
		}
		return nil
	})
	if old != "" && l.store.Scan(dayPrefix+old[len(stampPrefix):]+"/", func(key string, _ []byte) error { changes[key] = nil; return nil }) == nil {
		changes[old] = nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, st := range l.stations {
		if l.ageInDays()-st.HeardOn > figures.KeepDays {
			delete(l.stations, id)
			changes[stationPrefix+id], changes[repairPrefix+id] = nil, nil
		}
	}
}

// Memory is a store for a ledger that need not outlast its process.
type Memory struct{ values sync.Map }

// NewMemory returns an empty store.
func NewMemory() *Memory { return new(Memory) }

// Get implements figures.Store.
func (m *Memory) Get(key string) ([]byte, error) {
	value, _ := m.values.Load(key)
	p, _ := value.([]byte)
	return p, nil
}

// Set implements figures.Store.
func (m *Memory) Set(changes map[string][]byte) error {
	for key, value := range changes {
		if value == nil {
			m.values.Delete(key)
		} else {
			m.values.Store(key, value)
		}
	}
	return nil
}

// Scan implements figures.Store.
func (m *Memory) Scan(prefix string, visit func(key string, value []byte) error) error {
	found := map[string][]byte{}
	for key, value := range m.values.Range {
		if key := fmt.Sprint(key); strings.HasPrefix(key, prefix) {
			found[key], _ = value.([]byte)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		if err := visit(key, found[key]); err != nil {
			return err
		}
	}
	return nil
}
