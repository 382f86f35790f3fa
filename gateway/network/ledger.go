// Package network is a receiver's ledger of its stations: which are silent, late or in alarm, what has come of
// each series and how soon, and why the rest is missing. It can ask for what was lost on the way.
//
// A series is a station's bulletins of one Type from one device. Its interval is told by the station's reports,
// or else learnt from the bulletins' times.
//
// Successive bulletins come from different stations, so a value for each series would have to be rewritten for
// every bulletin. Instead, each commit of bulletins has one small entry of a journal. Now and then the journal is
// folded into one value for each station and day. Memory holds a record for each station and the arrivals since
// the last fold. History is read from the store, one station at a time.
package network

import (
	"fmt"
	"sync"
	"time"

	"stationgate/gateway/envelope"
	"stationgate/gateway/figures"
	"stationgate/gateway/report"
	"stationgate/gateway/stationlist"
	"stationgate/plugins"
)

// Further stations, and further series of one station, are forwarded but not followed.
const maxStations, maxSeries = 200_000, 256

// carried stands for the input of bulletins that an operator has handed in. They fill slots, but are no sign of life.
const carried = ""

// Ledger is safe for concurrent use.
type Ledger struct {
	store figures.Store
	age   func() time.Duration

	writing   sync.Mutex // is held from working out a change until it is stored and applied
	journal   []int64    // the numbers of its entries
	lastEntry int64
	unfolded  int // the arrivals in the journal

	mu        sync.RWMutex        // is never held during a write to the store
	stations  map[string]*station // changed only with writing held too, so either lock will do for reading
	listeners map[string]*listener
	inputs    map[string]Input // nil until Configure is called
	listed    map[string]listing
	toExamine map[string]time.Time // when to look for lost slots, by station
	watched   bool                 // Watch is running

	defaultKinds  stationlist.Expectation // what is due from a listed station whose row names no kinds
	listedSince   map[string]int64        // Unix seconds; the map is replaced, and never changed
	listedUnsaved bool
}

// Open reads the ledger, and writes nothing. Age is a clock that never jumps, and goes on across restarts.
func Open(store figures.Store, age func() time.Duration) (*Ledger, error) {
	l := &Ledger{store: store, age: age, stations: map[string]*station{}, listeners: map[string]*listener{}, toExamine: map[string]time.Time{}}
	if err := l.load(); err != nil {
		return nil, fmt.Errorf("reading the ledger of the network: %w", err)
	}
	return l, nil
}

// Record works out the ledger's changes for bulletins that an input has received, and calls commit once, to
// store them in one transaction with the bulletins. If commit fails nothing is remembered. A repeat changes no figure.
func (l *Ledger) Record(input string, bulletins []envelope.Sealed, commit func(changes map[string][]byte) error) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	e, changes := l.newEntry(input, bulletins)
	for i := range e.arrivals {
		if a := &e.arrivals[i]; a.report != nil {
			l.storeAccounts(a, changes)
		}
	}
	if len(e.arrivals) == 0 {
		return commit(changes)
	}
	changes[journalKey(e.number)] = e.encode()
	if err := commit(changes); err != nil {
		return err
	}
	l.mu.Lock()
	l.apply(e)
	l.mu.Unlock()
	if l.isFoldDue() {
		_ = l.fold() // The journal stays, and a spool that cannot be written has its own alarm.
	}
	return nil
}

func (l *Ledger) newEntry(input string, bulletins []envelope.Sealed) (e *entry, changes map[string][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, receives := l.inputs[input]; l.inputs != nil && len(l.inputs) == 0 {
		return new(entry), nil
	} else if l.inputs != nil && !receives {
		input = carried
	}
	now, in := time.Now(), l.listenerOf(input)
	in.advance(now.Unix(), l.age(), true, l.watched && input != carried)
	changes = map[string][]byte{}
	if len(l.journal) == 0 || in.Began == now.Unix() || in.isAway() {
		changes[inputPrefix+input] = encodeJSON(in)
	}
	// The numbers follow the clock, so that those of a spool that is taken over differ from this one's.
	e = &entry{number: max(l.lastEntry+1, now.UnixMicro()), input: input, at: now.Unix(), listened: in.Listened, arrivals: make([]arrival, 0, len(bulletins))}
	for i := range bulletins {
		s := &bulletins[i]
		a, ok := arrivalOf(s)
		if !ok || a.report != nil && (input == carried || l.stations[a.station].hasNewerReport(a.report, e.at)) {
			continue
		}
		late := e.at - in.excuse(s.Sent/1000) - s.Observed
		a.delay = ceilDiv(min(max(late, 0), maxDelay*60), 60)
		e.arrivals = append(e.arrivals, a)
	}
	return e, changes
}

// arrivalOf returns false for a bulletin that says nothing of its station's data.
func arrivalOf(s *envelope.Sealed) (a arrival, ok bool) {
	if s.Kind == plugins.Result || s.Damaged() || s.Misplaced() {
		return a, false
	}
	a = arrival{station: s.Station, province: s.Province, level: s.Level, kind: s.Kind, typ: s.Type, observed: s.Observed}
	if s.Sender != s.Station {
		a.sender = s.Sender
	}
	for _, frame := range s.Aux {
		switch {
		case frame.Name == "device":
			a.device = frame.Value
		case frame.Name == "damaged", frame.Name == "time" && frame.Value == "arrival":
			a.observed = -1
		}
	}
	if s.Kind != plugins.Report {
		return a, true
	}
	// A report that cannot be read is forwarded like any bulletin. One that was resent is out of date.
	a.report, _ = report.Parse(s.Body)
	a.body = string(s.Body)
	return a, a.report != nil && s.State != envelope.Resend
}

// apply enters an entry that is stored. It needs writing and mu.
func (l *Ledger) apply(e *entry) {
	l.journal, l.lastEntry, l.unfolded = append(l.journal, e.number), max(l.lastEntry, e.number), l.unfolded+len(e.arrivals)
	today := l.ageInDays()
	for i := range e.arrivals {
		a := &e.arrivals[i]
		st := l.stations[a.station]
		if st == nil && len(l.stations) < maxStations {
			st = &station{id: a.station, Input: e.input}
			l.stations[a.station] = st
		}
		// An interrupted fold has stored some stations with this entry in them.
		if st == nil || !st.changed && st.Applied >= e.number {
			continue
		}
		if st.Input != e.input && e.input != carried {
			st.moveTo(e.input, e.listened-l.listenerOf(st.Input).Listened)
		}
		st.changed, st.Applied, st.HeardOn, st.Province, st.Level = true, e.number, today, a.province, a.level
		if a.report != nil {
			l.applyReport(st, a, e)
		} else {
			st.receive(a, e)
		}
	}
}
