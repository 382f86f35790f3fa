package network

import (
	"context"
	"maps"
	"slices"
	"time"

	"stationgate/gateway/stationlist"
	"stationgate/plugins"
)

const (
	// Watch asks this often whether the inputs listen. If it is not heard from for frozenAfter, the process stood still.
	lookEvery, frozenAfter = time.Second, 10 * time.Second
	saveEvery, foldEvery   = time.Minute, time.Hour

	// An input has caught up once it has had nothing older than staleSeconds for calmSeconds.
	calmSeconds, staleSeconds = 3, 30
	keptAbsences              = 64
)

// Listed is a station that is expected.
type Listed struct {
	ID       string `json:"station"`
	Name     string `json:"name,omitempty"`
	Province string `json:"province"`
	Level    string `json:"level"`

	Kinds stationlist.Expectation `json:"-"` // nil if its row names none
}

// Input is what the ledger needs of one of the receiver's inputs.
type Input struct {
	List      []Listed    // nil if it has none
	Listening func() bool // whether it is connected, and the spool takes what it brings
	// Command sends a line to a station. It is nil unless the input repairs.
	Command func(ctx context.Context, to Listed, line string) error
}

// Configure says which inputs receive, by name. Nothing more is expected of the stations of any other.
func (l *Ledger) Configure(inputs map[string]Input) {
	listed := map[string]listing{}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		for _, one := range inputs[name].List {
			if _, twice := listed[one.ID]; !twice {
				listed[one.ID] = listing{one, name}
			}
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inputs, l.listed = inputs, listed
	l.defaultKinds, _ = stationlist.ParseExpectation(stationlist.DefaultKinds) // It is a constant, which parses.
	l.noteListed()
}

// IsReceiver reports whether any input receives.
func (l *Ledger) IsReceiver() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return len(l.inputs) > 0
}

// listener records when an input was away: stopped, cut off, out of room, or catching up after any of those.
// That time counts towards no station's silence, and no bulletin's delay. Times are Unix seconds.
type listener struct {
	Began, Until int64         // the record's first and last moment
	Listened     time.Duration // all of that time for which it was not away
	Away         spans

	age                 time.Duration // at Until
	down                bool
	caughtUp, catchUpBy int64 // when it will have caught up if nothing old comes, and at the latest
}

// listenerOf needs mu for writing.
func (l *Ledger) listenerOf(input string) *listener {
	if l.listeners[input] == nil {
		now := time.Now().Unix()
		l.listeners[input] = &listener{Began: now, Until: now, age: l.age()}
	}
	return l.listeners[input]
}

func (in *listener) isAway() bool { return in.down || in.Until < in.caughtUp }

// advance brings the record up to now.
func (in *listener) advance(now int64, age time.Duration, listening, watched bool) {
	passed := age - in.age
	wasDown := in.down || !listening || watched && passed > frozenAfter
	if wasDown || in.isAway() {
		in.Away = union(in.Away, spans{{in.Until, now}})
		in.Away = in.Away[max(0, len(in.Away)-keptAbsences):]
	} else {
		in.Listened += passed
	}
	if in.age, in.Until, in.down = age, now, !listening; wasDown {
		// A receiver that cannot catch up in the time that it was away is too slow, and that is to show.
		in.caughtUp, in.catchUpBy = now+calmSeconds, now+max(now-in.awaySince(now), 60)
	}
}

// awaySince returns the start of the absence that lasts up to a time, or else that time.
func (in *listener) awaySince(now int64) int64 {
	if n := len(in.Away); n > 0 && in.Away[n-1].To >= now {
		return min(in.Away[n-1].From, now)
	}
	return now
}

// excuse returns for how many seconds the input has been away since a station handed a bulletin in.
func (in *listener) excuse(sent int64) (seconds int64) {
	if in.isAway() && sent < in.Until-staleSeconds {
		in.caughtUp = min(in.Until+calmSeconds, in.catchUpBy)
	}
	for _, away := range slices.Backward(in.Away) {
		if away.To <= sent {
			break
		}
		seconds += away.To - max(away.From, sent)
	}
	return seconds
}

// heardUntil returns the time up to which whatever was sent should have come.
func (in *listener) heardUntil(now int64) int64 {
	if in.isAway() {
		return min(in.awaySince(in.Until), now)
	}
	return now
}

func (l *Ledger) listenerChanges() map[string][]byte {
	l.mu.RLock()
	defer l.mu.RUnlock()
	changes := map[string][]byte{}
	for name, in := range l.listeners {
		changes[inputPrefix+name] = encodeJSON(in)
	}
	return changes
}

// look notes which inputs listen.
func (l *Ledger) look(watched bool) {
	l.mu.RLock()
	inputs := l.inputs
	l.mu.RUnlock()
	for name, in := range inputs {
		listening := in.Listening()
		l.mu.Lock()
		l.listenerOf(name).advance(time.Now().Unix(), l.age(), listening, l.watched)
		l.watched = watched
		l.mu.Unlock()
	}
}

// Watch follows the inputs until ctx ends. A spool that cannot be written has its own alarm, so its errors are left.
func (l *Ledger) Watch(ctx context.Context) {
	l.look(true)
	l.saveListed()
	for saved, folded := time.Now(), time.Now(); plugins.Sleep(ctx, lookEvery); {
		l.look(true)
		if time.Since(saved) < saveEvery {
			continue
		}
		l.saveListed()
		l.writing.Lock()
		if saved = time.Now(); time.Since(folded) >= foldEvery {
			_, folded = l.fold(), saved
		} else {
			_ = l.store.Set(l.listenerChanges())
		}
		l.writing.Unlock()
	}
	l.look(false)
	_ = l.store.Set(l.listenerChanges())
}
