// Package health knows how the gateway is doing. It keeps the alarms and counters that every other
// part reports to, puts the status together, and gives the verdict. It outlives reloads, and
// keeps in the spool what must outlast a restart.
//
// Asking it changes nothing: only [Health.Watch] and the reporters do. It reads the spool and the gap
// ledger, and sees inputs and sinks only through [Parts].
package health

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"stationgate/gateway/config"
	"stationgate/gateway/gaps"
	"stationgate/plugins"
	"stationgate/spool"
)

const (
	sampleEvery, historyTime = time.Minute, 24 * time.Hour
	// Saving costs a commit, so it is done this often, and otherwise only when an alarm starts or ends.
	saveEvery = 10 * time.Minute
	// A change is saved changeDelay later. After changeBurst saves in a row, there is one in each changePause.
	changeDelay, changePause, changeBurst = 200 * time.Millisecond, 5 * time.Second, 10
	// An input that waits for room tries several times a second, so a spool that has refused nothing for this long is not full.
	fullTime = 10 * time.Minute
	// While the spool is full, it is looked at this often, since deliveries free room without any commit.
	fullEvery = 5 * time.Second
)

// Parts gives the config in force, and the state of the inputs and sinks that are running, in the order of their names.
type Parts interface {
	Config() *config.Config
	Inputs() []InputStatus
	Sinks() []SinkStatus
	HasRoomAgain() bool // after the spool was full
}

// Health is the state of one gateway.
type Health struct {
	*Alarms
	Network func() *Network // gives a receiver's stations; set it before the health is used

	found   *Alarms // the conditions, as they were when Watch last looked
	parts   Parts
	spool   *spool.Spool
	ledger  *gaps.Ledger
	started time.Time
	due     *time.Timer // fires when a condition may have begun to hold; it belongs to Watch

	mu      sync.Mutex
	history []Sample

	counting sync.Mutex // keeps older counts of holds from replacing newer ones

	saving     sync.Mutex
	savedHours map[string]int // the number of samples under each key of the history
}

// New returns the health of a gateway that has just started.
func New(alarms *Alarms, parts Parts, sp *spool.Spool, ledger *gaps.Ledger) *Health {
	h := &Health{Alarms: alarms, found: NewAlarms(alarms.log), parts: parts, spool: sp, ledger: ledger, started: time.Now(), savedHours: map[string]int{}}
	h.found.changed = alarms.changed
	h.load()
	return h
}

// Status reads nothing from the disk but, for each sink, the index of one segment.
func (h *Health) Status() Status {
	status := h.observe()
	h.assess(&status)
	return status
}

// observe returns the status without its alarms, and without what follows from them.
func (h *Health) observe() Status {
	cfg, now := h.parts.Config(), time.Now()
	status := Status{Station: cfg.Station.ID, Now: now, Started: now.Add(-time.Since(h.started)), Inputs: h.parts.Inputs(), Spool: h.spoolStatus()}
	if h.Network != nil {
		status.Network = h.Network()
	}
	// An input that has yet to be started counts too, or the verdict would be OK without it.
	for name, settings := range cfg.Inputs {
		if i, running := slices.BinarySearchFunc(status.Inputs, name, func(in InputStatus, name string) int { return cmp.Compare(in.Name, name) }); !running {
			status.Inputs = slices.Insert(status.Inputs, i, InputStatus{Name: name, Type: settings.Type, Counters: map[string]int64{}})
		}
	}
	status.Series = slices.DeleteFunc(h.ledger.Series(), func(s gaps.Series) bool {
		_, configured := cfg.Inputs[s.Input]
		return !configured
	})
	sinks, running := map[string]SinkStatus{}, map[string]SinkStatus{}
	for _, sink := range h.parts.Sinks() {
		running[sink.Name] = sink
	}
	traffic := h.trafficAt(now)
	for name, settings := range cfg.Sinks {
		sink := running[name]
		sink.Name, sink.Type, sink.FallbackFor, sink.ByKind = name, settings.Type, settings.FallbackFor, map[string]int64{}
		sink.Pulled, sink.Wire = plugins.TraitsOf(settings.Plugin).Pulled, traffic["sink "+name]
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
		Dropped: usage.Dropped, Damaged: usage.Lost, Discarded: usage.Discarded,
	}
	if usage.Rate > 0 {
		sp.DaysLeft = float64(usage.Room) / usage.Rate / (24 * time.Hour).Seconds()
	}
	return sp
}

// Watch looks at the gateway until ctx ends: once a minute, when an alarm starts or ends, and when one falls due.
// It logs the conditions that it finds, adds to the history, and saves what must outlast a restart.
func (h *Health) Watch(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { h.followHolds(ctx) })
	minutes := time.NewTicker(sampleEvery)
	defer minutes.Stop()
	h.due = time.NewTimer(sampleEvery)
	defer h.due.Stop()
	sampled, saved, pace := h.sample(Status{}), time.Now(), rate.NewLimiter(rate.Every(changePause), changeBurst)
	for {
		select {
		case <-minutes.C:
			if sampled = h.sample(sampled); time.Since(saved) < saveEvery {
				continue
			}
		case <-h.due.C:
			h.record()
			continue
		case <-h.changed:
			plugins.Sleep(ctx, max(changeDelay, pace.Reserve().Delay()))
		case <-ctx.Done():
		}
		status := h.record()
		select {
		case <-h.changed: // what it tells of is in this save
		default:
		}
		if ctx.Err() != nil {
			return
		}
		_, saved = h.save(status), time.Now() // a spool that cannot be written has its own alarm
	}
}

// Save stores what must outlast a restart. It is called after Watch, once the inputs have stopped, since
// what they could not hand in is counted as lost only then.
func (h *Health) Save() error { return h.save(h.observe()) }

// record raises and clears the alarms of the conditions, and ends the inherited alarms that no longer count.
func (h *Health) record() Status {
	next := 2 * sampleEvery
	if sp := h.Of("spool"); sp.Knows("full") && h.parts.HasRoomAgain() {
		sp.Clear("full")
	} else if sp.expire("full", fullTime); sp.Knows("full") {
		next = fullEvery
	}
	h.countHolds()
	// A reporter that a reload makes meanwhile must not be settled on the evidence of the one before it.
	reporters, status := h.reporters(), h.observe()
	conditions, flows := h.assess(&status)
	for _, known := range h.found.list(func(Alarm) bool { return true }) {
		if !slices.ContainsFunc(conditions, func(c condition) bool { return c.holds && c.Source == known.Source && c.ID == known.ID }) {
			h.found.Of(known.Source).Clear(known.ID)
		}
	}
	// A condition outlasts a reload or a crash only once it is recorded, so that must not wait for the next minute.
	for _, c := range conditions {
		if c.holds {
			h.found.Of(c.Source).raise(c.Alarm)
		} else if c.due > 0 {
			next = min(next, c.due)
		}
	}
	h.due.Reset(next + time.Millisecond)
	for _, r := range reporters {
		if f, isPart := flows[r.source]; f.settled || !isPart && r.source != "spool" {
			r.settle()
		}
	}
	return status
}

// sample adds a minute to the history, given the status of a minute ago, and returns the status of now.
func (h *Health) sample(before Status) Status {
	status := h.record()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, sink := range status.Sinks {
		var was SinkStatus
		// Its counts start again if it has left the config and come back.
		if i := slices.IndexFunc(before.Sinks, func(s SinkStatus) bool { return s.Name == sink.Name && s.Delivered <= sink.Delivered }); i >= 0 {
			was = before.Sinks[i]
		}
		delivered := sink.Delivered - was.Delivered
		h.history = append(h.history, Sample{
			Time: status.Now, Sink: sink.Name, Backlog: sink.Backlog, Peak: max(sink.Backlog, h.Of("sink "+sink.Name).takePeak()),
			Delivered: delivered, Latency: (sink.LatencySum - was.LatencySum) / float64(max(delivered, 1)),
		})
	}
	// A clock that is not set must not wipe out what was sampled while it was.
	h.history = slices.DeleteFunc(h.history, func(s Sample) bool {
		return status.Now.Sub(s.Time).Abs() > historyTime && (plugins.ClockIsSet(status.Now) || !plugins.ClockIsSet(s.Time))
	})
	return status
}

// History returns a sample for each sink and minute, of the last day.
func (h *Health) History() []Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.history)
}
