// Package plugintest checks inputs and sinks against the contract of package plugins.
//
// [SinkSuite] and [InputSuite] are the contract, as checks that say in words what was broken. Their
// Test methods serve go test, and "stationgate plugin test" runs the same checks on a program.
// [NewEnv], [Intake], [Envelopes] and [Deliver] stand in for the gateway in a plugin's own tests.
//
// It imports only the contract and the standard library, and builds on any system.
package plugintest

import (
	"log/slog"
	"maps"
	"sync"

	"stationgate/plugins"
)

// The station of NewEnv and of the sample envelopes.
const (
	StationID = "57494"
	Province  = "BCWH"
)

// NewEnv returns an environment that logs nothing, and the monitor within it.
func NewEnv() (plugins.Env, *Monitor) {
	m := &Monitor{alarms: map[string]string{}, counters: map[string]int{}, failed: make(chan struct{})}
	return plugins.Env{
		Name:    "test",
		Station: plugins.Station{ID: StationID, Province: Province, Level: "N"},
		Log:     slog.New(slog.DiscardHandler),
		Monitor: m,
	}, m
}

// Monitor is a plugins.Monitor that remembers what it is told.
type Monitor struct {
	mu       sync.Mutex
	alarms   map[string]string
	counters map[string]int
	err      error
	failed   chan struct{}
}

// Alarm implements plugins.Monitor.
func (m *Monitor) Alarm(id, problem, advice string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.alarms[id] = problem + "; " + advice
}

// Critical implements plugins.Monitor.
func (m *Monitor) Critical(id, problem, advice string) { m.Alarm(id, problem, advice) }

// Clear implements plugins.Monitor.
func (m *Monitor) Clear(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.alarms, id)
}

// Count implements plugins.Monitor.
func (m *Monitor) Count(name string, n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counters[name] += n
}

// Fail implements plugins.Monitor.
func (m *Monitor) Fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err == nil && err != nil {
		m.err = err
		close(m.failed)
	}
}

// Alarms returns the standing alarms by id, each as "problem; advice".
func (m *Monitor) Alarms() map[string]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.alarms)
}

// Counter returns the sum of what was counted under name.
func (m *Monitor) Counter(name string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.counters[name]
}

// Failed is closed by the first call to Fail.
func (m *Monitor) Failed() <-chan struct{} { return m.failed }

// Err returns what Fail was first called with, or nil.
func (m *Monitor) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}
