package external

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"stationgate/plugins/external/protocol"
)

// A signal wakes one goroutine, and never blocks the one that raises it.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// A reporter is the plugin's monitor. It merges what it is told until Watch can send it.
type reporter struct {
	changed signal

	mu      sync.Mutex
	alarms  map[string]*protocol.Alarm
	counts  map[string]int64
	failure error
}

func newReporter() *reporter {
	return &reporter{changed: newSignal(), alarms: map[string]*protocol.Alarm{}, counts: map[string]int64{}}
}

func (r *reporter) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.changed.raise()
}

func (r *reporter) Alarm(id, problem, advice string) { r.raise(id, problem, advice, false) }

func (r *reporter) Critical(id, problem, advice string) { r.raise(id, problem, advice, true) }

func (r *reporter) raise(id, problem, advice string, critical bool) {
	alarm := &protocol.Alarm{Id: protocol.Text(id), Problem: protocol.Text(cmp.Or(problem, id)), Advice: protocol.Text(advice), Critical: critical}
	r.update(func() { r.alarms[id] = alarm })
}

func (r *reporter) Clear(id string) {
	r.update(func() { r.alarms[id] = &protocol.Alarm{Id: protocol.Text(id)} })
}

func (r *reporter) Count(name string, n int) {
	r.update(func() { r.counts[protocol.Text(name)] += int64(n) })
}

func (r *reporter) Fail(err error) {
	r.update(func() { r.failure = cmp.Or(r.failure, err) })
}

func (r *reporter) take() *protocol.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := &protocol.Report{Alarms: slices.Collect(maps.Values(r.alarms)), Counts: r.counts}
	if r.failure != nil {
		report.Failure, report.Refusal = cmp.Or(protocol.Text(r.failure.Error()), "the connection broke"), protocol.EncodeRefusal(r.failure)
	}
	r.alarms, r.counts = map[string]*protocol.Alarm{}, map[string]int64{}
	return report
}

func (s *server) Watch(_ *protocol.Empty, stream protocol.Plugin_WatchServer) error {
	for {
		select {
		case <-stream.Context().Done():
			return nil
		case <-s.reports.changed:
		}
		if err := stream.Send(s.reports.take()); err != nil {
			return err
		}
		// The gateway reads no faster, and what waits here is merged rather than queued.
		time.Sleep(time.Second / protocol.ReportsPerSecond)
	}
}
