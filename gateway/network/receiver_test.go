package network

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/envelope"
	"stationgate/gateway/report"
	"stationgate/plugins"
)

const minuteType = "A.0001.0043.R001"

// failingStore is a store whose writes fail after some have succeeded.
type failingStore struct {
	*Memory
	writesLeft atomic.Int64
}

func (s *failingStore) Set(changes map[string][]byte) error {
	if s.writesLeft.Add(-1) < 0 {
		return errors.New("the disk is full")
	}
	return s.Memory.Set(changes)
}

// receiver is a ledger that is watched, on the clock of a synctest bubble.
type receiver struct {
	*Ledger
	t     *testing.T
	store *failingStore
	start time.Time
	list  []Listed
	down  atomic.Bool
	stop  func()

	mu       sync.Mutex
	commands []string
}

func newReceiver(t *testing.T, list ...Listed) *receiver {
	time.Sleep(time.Until(time.Date(2027, 1, 5, 0, 0, 0, 0, time.UTC)))
	r := &receiver{t: t, store: &failingStore{Memory: NewMemory()}, start: time.Now(), list: list}
	r.open()
	t.Cleanup(func() { r.stop() })
	return r
}

func (r *receiver) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *receiver) open() {
	var err error
	r.store.writesLeft.Store(1 << 40)
	r.Ledger, err = Open(r.store, func() time.Duration { return time.Since(r.start) })
	r.must(err)
	r.configure()
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	tasks.Go(func() { r.Watch(ctx) })
	tasks.Go(func() { r.Repair(ctx, slog.New(slog.DiscardHandler), func(string, error) {}) })
	r.stop = func() { cancel(); tasks.Wait() }
	synctest.Wait()
}

func (r *receiver) configure() {
	r.Configure(map[string]Input{"in": {List: r.list, Listening: func() bool { return !r.down.Load() }, Command: func(_ context.Context, to Listed, line string) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.commands = append(r.commands, to.ID+" "+line)
		return nil
	}}})
}

func (r *receiver) asked() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.commands)
}

// crash stops the ledger without letting it write anything more.
func (r *receiver) crash() {
	r.store.writesLeft.Store(0)
	r.stop()
}

func (r *receiver) at(minute int) time.Time { return r.start.Add(time.Duration(minute) * time.Minute) }

func (r *receiver) waitUntil(minute int) { time.Sleep(time.Until(r.at(minute).Add(2 * time.Second))) }

func (r *receiver) minute(station string, minute int) envelope.Sealed {
	return envelope.Sealed{
		Kind: plugins.SurfaceMinute, Observed: r.at(minute).Unix(), Sent: r.at(minute).UnixMilli(),
		Labels: envelope.Labels{Type: minuteType, Station: station, Sender: station, Province: "BCWH", Level: "N"},
	}
}

// reportOf makes a station's report, whose slots begin with the first minute.
func (r *receiver) reportOf(station, slots string, edits ...func(*report.Report)) envelope.Sealed {
	made := &report.Report{Made: time.Now().Unix(), Every: 600, Version: "1.0", Verdict: "ok", Series: []report.Series{
		{Kind: plugins.SurfaceMinute, Types: []string{minuteType}, Interval: 60, From: r.start.Unix(), Slots: slots},
	}}
	for _, edit := range edits {
		edit(made)
	}
	s := r.minute(station, 0)
	s.Kind, s.Type, s.Body = plugins.Report, "CTL_REPORT", encodeJSON(made)
	return s
}

func (r *receiver) take(bulletins ...envelope.Sealed) {
	r.t.Helper()
	r.must(r.Record("in", bulletins, r.store.Memory.Set))
}

// live has the stations send each minute of a range as it comes, but for those that skip gives.
func (r *receiver) live(from, to int, skip func(minute int) bool, stations ...string) {
	for minute := from; minute < to; minute++ {
		r.waitUntil(minute)
		for _, station := range stations {
			if skip == nil || !skip(minute) {
				r.take(r.minute(station, minute))
			}
		}
	}
}

func (r *receiver) query(from, to int) Query {
	return Query{From: r.at(from), To: r.at(to).Add(-time.Second), Deadline: 5 * time.Minute, Series: true}
}

func (r *receiver) report(from, to int) *Report {
	r.t.Helper()
	found, err := r.Report(context.Background(), r.query(from, to))
	r.must(err)
	return found
}

func (r *receiver) states() string {
	var states []string
	for _, s := range r.report(0, 1).Stations {
		states = append(states, s.ID+" "+s.State)
	}
	return strings.Join(states, ", ")
}

func (r *receiver) equal(what string, got, want any) {
	r.t.Helper()
	if !reflect.DeepEqual(got, want) {
		r.t.Errorf("%s:\n got %s\nwant %s", what, encodeJSON(got), encodeJSON(want))
	}
}

func (r *receiver) counts(what string, got, want Counts) {
	r.t.Helper()
	want.setRates()
	r.equal(what, got, want)
}

func between(from, to int) func(int) bool { return func(n int) bool { return from <= n && n < to } }
