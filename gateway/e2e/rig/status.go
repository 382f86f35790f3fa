package rig

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Status is the part of "status --json" that most tests look at. JSON holds all of it.
type Status struct {
	Healthy bool
	Alarms  []Alarm
	Inputs  []Part
	Sinks   []Part
	Spool   struct {
		Stored, Held, Bytes, Dropped, Damaged int64
		Full                                  bool
	}
	JSON string `json:"-"`
}

// Alarm is a standing problem.
type Alarm struct{ Source, ID, Problem, Advice string }

// Part is the state of an input or a sink.
type Part struct {
	Name                                        string
	Up, Removed                                 bool
	Accepted, Repeats, Held, Backlog, Delivered int64
	InFlight                                    int              `json:"in_flight"`
	ByKind                                      map[string]int64 `json:"backlog_by_kind"`
	Counters                                    map[string]int64
	Endpoints                                   []Part
}

// Input returns the input of that name, or a zero Part.
func (s Status) Input(name string) Part { return named(s.Inputs, name) }

// Sink returns the sink of that name, or a zero Part.
func (s Status) Sink(name string) Part { return named(s.Sinks, name) }

func named(parts []Part, name string) Part {
	if i := slices.IndexFunc(parts, func(p Part) bool { return p.Name == name }); i >= 0 {
		return parts[i]
	}
	return Part{}
}

// Alarmed reports whether some alarm's source, id or problem contains text.
func (s Status) Alarmed(text string) bool {
	return slices.ContainsFunc(s.Alarms, func(a Alarm) bool {
		return strings.Contains(a.Source+" "+a.ID+" "+a.Problem, text)
	})
}

// Drained reports whether no sink is owed anything.
func (s Status) Drained() bool {
	return !slices.ContainsFunc(s.Sinks, func(p Part) bool { return p.Backlog > 0 })
}

// TryStatus asks the daemon for its status.
func (d *Daemon) TryStatus() (Status, error) {
	r := d.Run("status", "--json") // its exit status tells of alarms too
	s := Status{JSON: r.Stdout}
	if err := json.Unmarshal([]byte(r.Stdout), &s); err != nil {
		return s, fmt.Errorf("status --json: %w\n%s%s", err, r.Stdout, r.Stderr)
	}
	return s, nil
}

// Status asks a daemon that must be running.
func (d *Daemon) Status() Status {
	d.t.Helper()
	s, err := d.TryStatus()
	Must(d.t, err)
	return s
}

// WaitStatus waits for a status that satisfies done, and returns it.
func (d *Daemon) WaitStatus(what string, done func(Status) bool) (s Status) {
	d.t.Helper()
	if !poll(func() bool { s = d.Status(); return done(s) }) {
		d.t.Fatalf("waited %v for %s; the status is\n%s", Patience, what, s.JSON)
	}
	return s
}

// WaitUp waits until the named inputs and sinks are open, or all of them if none is named.
func (d *Daemon) WaitUp(names ...string) *Daemon {
	d.t.Helper()
	d.WaitStatus("inputs and sinks to open", func(s Status) bool {
		parts := slices.Concat(s.Inputs, s.Sinks)
		if len(names) > 0 {
			return !slices.ContainsFunc(names, func(name string) bool { return !named(parts, name).Up })
		}
		return len(parts) > 0 && !slices.ContainsFunc(parts, func(p Part) bool { return !p.Up && !p.Removed })
	})
	return d
}
