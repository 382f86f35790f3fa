package external

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"stationgate/plugins/external/protocol"
)

// A bell wakes one goroutine without ever blocking another.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// A reporter is the plugin's monitor. It merges what it is told until Watch can send it.
type reporter struct {
	news bell

	mu      sync.Mutex
	alarms  map[string]*protocol.Alarm
	counts  map[string]int64
	failure string
}

func newReporter() *reporter {
	return &reporter{news: newBell(), alarms: map[string]*protocol.Alarm{}, counts: map[string]int64{}}
}

func (r *reporter) note(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.news.ring()
}

func (r *reporter) Alarm(id, problem, advice string) {
	r.note(func() {
		r.alarms[id] = &protocol.Alarm{Id: text(id), Problem: text(cmp.Or(problem, id)), Advice: text(advice)}
	})
}

func (r *reporter) Clear(id string) { r.note(func() { r.alarms[id] = &protocol.Alarm{Id: text(id)} }) }

func (r *reporter) Count(name string, n int) { r.note(func() { r.counts[text(name)] += int64(n) }) }

func (r *reporter) Fail(err error) {
	if err != nil {
		r.note(func() { r.failure = cmp.Or(r.failure, text(err.Error()), "the connection broke") })
	}
}

func (r *reporter) take() *protocol.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := &protocol.Report{Alarms: slices.Collect(maps.Values(r.alarms)), Counts: r.counts, Failure: r.failure}
	r.alarms, r.counts = map[string]*protocol.Alarm{}, map[string]int64{}
	return report
}

func (s *server) Watch(_ *protocol.Empty, stream protocol.Plugin_WatchServer) error {
	for {
		select {
		case <-stream.Context().Done():
			return nil
		case <-s.reports.news:
		}
		if err := stream.Send(s.reports.take()); err != nil {
			return err
		}
		// The gateway reads no faster, and what waits here is merged rather than queued.
		time.Sleep(time.Second / reportsPerSecond)
	}
}
