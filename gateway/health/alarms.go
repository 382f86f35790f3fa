package health

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"stationgate/plugins"
)

// Alarms holds a Reporter for each source of alarms.
type Alarms struct {
	log     *slog.Logger
	changed chan struct{} // an alarm has started or ended, or something has been lost

	mu      sync.Mutex
	sources map[string]*Reporter
	losses  losses
	traffic map[string]Traffic // by source
}

// NewAlarms returns alarms that are logged to log.
func NewAlarms(log *slog.Logger) *Alarms {
	return &Alarms{log: log, changed: make(chan struct{}, 1), sources: map[string]*Reporter{}}
}

func (a *Alarms) signal() { plugins.Wake(a.changed) }

// Of returns the reporter of a source, such as "sink province". It outlasts that source's connections.
func (a *Alarms) Of(source string) *Reporter {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sources[source] == nil {
		a.sources[source] = a.newReporter(source)
	}
	return a.sources[source]
}

func (a *Alarms) newReporter(source string) *Reporter {
	return &Reporter{
		Log: a.log.With("source", source), source: source, alarms: a, problems: map[string]*problem{},
		inherited: map[string]Alarm{}, counters: map[string]int64{}, state: state{started: time.Now()},
	}
}

// Renew gives a source a new reporter as it starts, so that a plugin that was left behind can raise nothing more.
// The new one inherits the old one's alarms, counters, rhythm and holds. age is the spool's.
func (a *Alarms) Renew(source string, age time.Duration) *Reporter {
	old, next := a.Of(source), a.newReporter(source)
	for _, alarm := range old.list(func(Alarm) bool { return true }) {
		next.inherit(alarm)
	}
	was := old.snapshot()
	if next.counters, next.rhythm, next.holds = old.Counters(), was.rhythm, was.holds; next.rhythm.LastAge == 0 {
		next.rhythm.LastAge = age
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sources[source] = next
	a.signal() // its settings may have changed
	return next
}

// Forget drops the alarms of a source that has left the config. Its losses stay.
func (a *Alarms) Forget(source string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.sources, source)
}

func (a *Alarms) reporters() []*Reporter {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.sources))
}

// list returns the alarms that are raised, and those of the inherited ones that still count.
func (a *Alarms) list(counts func(inherited Alarm) bool) []Alarm {
	list := []Alarm{}
	for _, r := range a.reporters() {
		list = append(list, r.list(counts)...)
	}
	return list
}
