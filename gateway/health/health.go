// Package health knows how the gateway is doing. It keeps the alarms and counters that every other
// part reports to, puts the status together, and gives the verdict. It outlives reloads.
//
// Asking it changes nothing: only [Health.Watch] and the reporters do. It reads the spool and the gap
// ledger, and sees inputs and sinks only through [Parts].
package health

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/gaps"
	"stationgate/plugins"
	"stationgate/spool"
)

const sampleEvery, historyTime = time.Minute, 24 * time.Hour

// Parts gives the config in force, and the state of the inputs and sinks that are running.
type Parts interface {
	Config() *config.Config
	Inputs() []InputStatus
	Sinks() []SinkStatus
}

// Health is the state of one gateway.
type Health struct {
	*Alarms
	parts   Parts
	spool   *spool.Spool
	ledger  *gaps.Ledger
	started time.Time

	mu      sync.Mutex
	history []Sample
	sampled Status // as it was at the last sample
}

// New returns the health of a gateway that has just started.
func New(alarms *Alarms, parts Parts, sp *spool.Spool, ledger *gaps.Ledger) *Health {
	h := &Health{Alarms: alarms, parts: parts, spool: sp, ledger: ledger, started: time.Now()}
	h.sampled.Spool = h.spoolStatus()
	return h
}

// Status reads nothing from the disk but, for each sink, the index of one segment.
func (h *Health) Status() Status {
	cfg, status := h.parts.Config(), h.observe()
	status.Series = slices.DeleteFunc(h.ledger.Series(), func(s gaps.Series) bool {
		_, configured := cfg.Inputs[s.Input]
		return !configured
	})
	status.Alarms = h.list(h.conditions(status))
	status.Healthy = len(status.Alarms) == 0
	return status
}

// observe returns the status without its alarms and series.
func (h *Health) observe() Status {
	cfg, now := h.parts.Config(), time.Now()
	status := Status{Station: cfg.Station.ID, Now: now, Started: now.Add(-time.Since(h.started)), Inputs: h.parts.Inputs(), Spool: h.spoolStatus()}
	sinks, running := map[string]SinkStatus{}, map[string]SinkStatus{}
	for _, sink := range h.parts.Sinks() {
		running[sink.Name] = sink
	}
	for name, settings := range cfg.Sinks {
		sink := running[name]
		sink.Name, sink.Type, sink.FallbackFor, sink.ByKind = name, settings.Type, settings.FallbackFor, map[string]int64{}
		sinks[name] = sink
	}
	for q, n := range h.spool.Backlog() {
		sink, configured := sinks[q.Sink]
		if q.Sink == spool.Held {
			status.Spool.Held += n
			continue
		}
		if !configured {
			sink = SinkStatus{Name: q.Sink, Removed: true, ByKind: map[string]int64{}}
		}
		sink.Backlog, sink.ByKind[q.Kind] = sink.Backlog+n, n
		sinks[q.Sink] = sink
	}
	for _, name := range slices.Sorted(maps.Keys(sinks)) {
		sink := sinks[name]
		if sink.Backlog > 0 {
			sink.Oldest = now.Add(-h.spool.Waited(name))
		}
		status.Sinks = append(status.Sinks, sink)
	}
	return status
}

func (h *Health) spoolStatus() SpoolStatus {
	usage := h.spool.Usage()
	sp := SpoolStatus{
		Dir: string(h.parts.Config().Spool.Dir), Stored: usage.Records, Bytes: usage.Bytes, Room: usage.Room,
		Dropped: usage.Dropped, Damaged: usage.Lost, Discarded: usage.Discarded, Full: h.Of("spool").Standing("full"),
	}
	if usage.Rate > 0 {
		sp.DaysLeft = float64(usage.Room) / usage.Rate / (24 * time.Hour).Seconds()
	}
	return sp
}

// Watch looks at the gateway once a minute until ctx ends. It logs the conditions that it finds, and
// adds to the history.
func (h *Health) Watch(ctx context.Context) {
	for h.sample(); plugins.Sleep(ctx, sampleEvery); {
		h.sample()
	}
}

func (h *Health) sample() {
	status := h.observe()
	for _, c := range h.conditions(status) {
		h.record(c)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, sink := range status.Sinks {
		before := h.sampled.sink(sink.Name)
		if sink.Delivered < before.Delivered {
			before = SinkStatus{} // it has left the config since, and its counts have started again
		}
		delivered := sink.Delivered - before.Delivered
		h.history = append(h.history, Sample{status.Now, sink.Name, sink.Backlog, delivered, (sink.LatencySum - before.LatencySum) / float64(max(delivered, 1))})
	}
	for len(h.history) > 0 && status.Now.Sub(h.history[0].Time) > historyTime {
		h.history = h.history[1:]
	}
	h.sampled = status
}

// History returns a sample for each sink and minute, of the last day that the daemon has run.
func (h *Health) History() []Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.history)
}
