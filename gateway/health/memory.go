package health

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The keys under which health keeps what must outlast a restart, in its part of the spool's state.
const (
	scope         = "h/"
	memoryKey     = "memory"
	historyPrefix = "history/" // followed by the hour
)

// memory is what is stored under memoryKey.
type memory struct {
	Alarms  []Alarm            `json:"alarms"`  // reported by the parts
	Found   []Alarm            `json:"found"`   // the conditions that hold
	Rhythms map[string]Rhythm  `json:"rhythms"` // by source; a sink's has only Last
	Holds   map[string]int64   `json:"holds"`   // by source, how many bulletins a sink has held since its last delivery
	Losses  losses             `json:"losses"`
	Traffic map[string]Traffic `json:"traffic"` // by source
}

// losses is what has been lost and not yet acknowledged.
type losses struct {
	Lost map[string]int64 `json:"lost"` // by input
	// The spool counts these for ever, so here are its counts as they were last acknowledged.
	Dropped   int64 `json:"dropped"`
	Discarded int64 `json:"discarded"`
}

// load reads what an earlier run has saved. What cannot be read is done without.
func (h *Health) load() {
	var m memory
	if stored, err := h.spool.Scope(scope).Get(memoryKey); err == nil {
		_ = json.Unmarshal(stored, &m)
	}
	h.losses, h.traffic = m.Losses, m.Traffic
	for _, a := range m.Alarms {
		h.Of(a.Source).inherit(a)
	}
	for _, a := range m.Found {
		h.found.Of(a.Source).inherit(a)
	}
	for source, r := range m.Rhythms {
		r.LastAge = min(r.LastAge, h.spool.Age())
		h.Of(source).rhythm = r
	}
	for source, n := range m.Holds {
		h.Of(source).holds.inRow = n
	}
	_ = h.spool.Scope(scope).Scan(historyPrefix, func(key string, value []byte) error {
		var samples []Sample
		_ = json.Unmarshal(value, &samples)
		h.history, h.savedHours[key] = append(h.history, samples...), len(samples)
		return nil
	})
}

// save stores the memory, and those hours of the history that have changed.
func (h *Health) save(status Status) error {
	h.saving.Lock()
	defer h.saving.Unlock()
	every := func(Alarm) bool { return true }
	m := memory{
		Alarms: h.list(every), Found: h.found.list(every), Rhythms: map[string]Rhythm{}, Holds: map[string]int64{},
		Losses: h.unacknowledged(), Traffic: h.trafficAt(status.Now),
	}
	for _, in := range status.Inputs {
		m.Rhythms["input "+in.Name] = h.Of("input " + in.Name).snapshot().rhythm
	}
	for _, sink := range status.Sinks {
		source := "sink " + sink.Name
		r := h.Of(source).snapshot()
		m.Rhythms[source], m.Holds[source] = Rhythm{Last: cmp.Or(sink.Last, r.rhythm.Last)}, r.holds.at(sink).inRow
	}
	changes, hours, counts := map[string][]byte{}, map[string][]Sample{}, map[string]int{}
	changes[memoryKey], _ = json.Marshal(m) // plain data, which always encodes
	for _, sample := range h.History() {
		key := fmt.Sprintf("%s%012d", historyPrefix, sample.Time.Unix()/3600)
		hours[key], counts[key] = append(hours[key], sample), counts[key]+1
	}
	for key := range h.savedHours {
		changes[key] = nil
	}
	for key, samples := range hours {
		if delete(changes, key); len(samples) > h.savedHours[key] {
			changes[key], _ = json.Marshal(samples)
		}
	}
	err := h.spool.Scope(scope).Set(changes)
	if err == nil {
		h.savedHours = counts
	}
	return err
}

func (a *Alarms) unacknowledged() losses {
	a.mu.Lock()
	defer a.mu.Unlock()
	l := a.losses
	l.Lost = maps.Clone(l.Lost)
	return l
}

// Acknowledge ends the alarms for what has been lost so far, and returns them.
func (h *Health) Acknowledge() ([]Alarm, error) {
	// What is lost from here on may not be among the alarms that the operator is shown, so it stays.
	shown := h.unacknowledged()
	status := h.Status()
	h.Alarms.mu.Lock()
	for source, n := range shown.Lost {
		if h.losses.Lost[source] -= n; h.losses.Lost[source] <= 0 {
			delete(h.losses.Lost, source)
		}
	}
	h.losses.Dropped, h.losses.Discarded = status.Spool.Dropped, status.Spool.Discarded
	h.Alarms.mu.Unlock()
	h.signal()
	return slices.DeleteFunc(status.Alarms, func(a Alarm) bool { return !strings.HasSuffix(a.Advice, acknowledgeAdvice) }), h.save(status)
}
