package delivery

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/gateway/health"
	"stationgate/gateway/supervise"
	"stationgate/plugins"
	"stationgate/spool"
)

// A sender that is told to stop waits drainTime for the answers to what is in flight, so that a clean
// restart repeats nothing, and then closeTime for its connections to close.
const (
	drainTime, closeTime = 3 * time.Second, time.Second
	// StopTime is the longest that a sender takes to stop, unless it is stuck.
	StopTime = drainTime + closeTime + 500*time.Millisecond
)

// Shared is what all senders have in common.
type Shared struct {
	Spool   *spool.Spool
	Config  func() *config.Config                      // the one in force
	Hold    func([]envelope.Sealed) error              // stores bulletins as held
	Command func(sink string, c plugins.Command) error // takes a command that a sink has brought
	// Confirmed is told what a sink that is no fallback has confirmed.
	Confirmed func(sink string, bulletins iter.Seq[*envelope.Sealed])

	budget  budget
	packers sync.Pool // They are large, so all sinks share them, and an idle gateway keeps none.
}

// Sender delivers what the spool owes to one sink.
type Sender struct {
	*supervise.Task
	Name   string
	Config config.Sink

	shared    *Shared
	station   plugins.Station
	traits    plugins.Traits
	reporter  *health.Reporter
	endpoints []*endpoint
	inbox     inbox
	ping      chan struct{}

	// See retry.go.
	retrying   supervise.Waker
	retry      atomic.Bool // the loop is to probe all troubled streams
	wasRefused chan struct{}
	filesSum   atomic.Value

	// These belong to the goroutine of run.
	inForce       *config.Config
	fallbacks     []string
	queues        []*queue
	connections   []*connection   // the open ones, in the order of their endpoints
	wakeAt        time.Time       // when the loop runs again, if nothing happens before
	budgetFreed   <-chan struct{} // not nil while a queue waits for the budget
	batches       uint64          // sent so far
	hadAnswer     bool
	probedLast    bool // the latest batch was a probe
	lastEndpoint  int
	credit        int       // bytes that queues which were passed over may send ahead of their priority
	rateUsedUntil time.Time // when all that has been sent would have left, at the rate limit
	opener        envelope.Opener
	printer       *envelope.Printer

	mu     sync.Mutex
	counts health.SinkStatus
}

// Start starts the sender of a sink in the config. It goes on with the counts of before, which may be nil.
func (shared *Shared) Start(name string, reporter *health.Reporter, before *Sender) *Sender {
	cfg := shared.Config()
	s := &Sender{
		Name: name, Config: cfg.Sinks[name], shared: shared, station: cfg.Station, traits: plugins.TraitsOf(cfg.Sinks[name].Plugin),
		reporter: reporter, inbox: inbox{wake: make(chan struct{}, 1)}, ping: make(chan struct{}), wasRefused: make(chan struct{}, 1), lastEndpoint: -1,
	}
	if before != nil {
		s.counts = before.Status()
		s.counts.WorksSince = time.Time{}
	}
	for i, name := range s.traits.Endpoints {
		s.endpoints = append(s.endpoints, &endpoint{number: i, name: name, suffix: fmt.Sprint(":", i+1)})
	}
	if len(s.endpoints) == 0 {
		s.endpoints = []*endpoint{{name: s.Config.Type}}
	} else if len(s.endpoints) == 1 {
		s.endpoints[0].suffix = ""
	}
	s.Task = supervise.Start(s.run)
	return s
}

func (s *Sender) run(ctx context.Context) {
	var connecting []*supervise.Task
	for _, ep := range s.endpoints {
		connecting = append(connecting, supervise.Start(func(ctx context.Context) { s.keepConnected(ctx, ep) }))
	}
	if len(s.Config.Files) > 0 {
		connecting = append(connecting, supervise.Start(s.reconnectOnNewFiles))
	}
	defer supervise.StopAll(closeTime, connecting...)

	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		stored := s.shared.Spool.Changed()
		s.wakeAt, s.budgetFreed = time.Time{}, nil
		s.catchUp()
		s.send()
		s.watchConnections(time.Now())
		if timer.Stop(); !s.wakeAt.IsZero() {
			timer.Reset(time.Until(s.wakeAt))
		}
		select {
		case <-stored:
		case <-s.inbox.wake:
		case <-s.budgetFreed:
		case <-timer.C:
		case <-s.ping:
		case <-ctx.Done():
		}
	}

	deadline := time.After(drainTime)
	for s.catchUp(); !s.traits.Pulled && slices.ContainsFunc(s.connections, func(c *connection) bool { return c.bytes > 0 || c.quiet }); s.catchUp() {
		select {
		case <-s.inbox.wake:
		case <-deadline:
			return
		}
	}
}

// reachedElseWake reports whether a time has come. If it has not, it has the loop wake up then.
func (s *Sender) reachedElseWake(t, now time.Time) bool {
	if now.Before(t) && (s.wakeAt.IsZero() || t.Before(s.wakeAt)) {
		s.wakeAt = t
	}
	return !now.Before(t)
}

// catchUp takes in what has happened since the last pass: a reload, answers, and connections that broke or opened.
func (s *Sender) catchUp() {
	if cfg := s.shared.Config(); cfg != s.inForce {
		s.inForce, s.fallbacks = cfg, nil
		s.printer = envelope.NewPrinter(envelope.Style{TimeLayout: cfg.Envelope.TimeLayout, Rename: s.Config.RenameHeaders, Add: s.Config.AddHeaders})
		for name, sink := range cfg.Sinks {
			if sink.FallbackFor == s.Name {
				s.fallbacks = append(s.fallbacks, name)
			}
		}
	}
	// The last answers of a broken connection still count, so that as little as possible repeats.
	broken := slices.DeleteFunc(slices.Clone(s.connections), (*connection).isOpen)
	s.settle(s.inbox.take())
	for _, c := range broken {
		s.abandon(c)
	}
	s.connections = slices.DeleteFunc(s.connections, func(c *connection) bool { return slices.Contains(broken, c) })
	for _, ep := range s.endpoints {
		if c := ep.connection.Load(); c.isOpen() && !slices.Contains(s.connections, c) {
			s.connections = append(s.connections, c)
			for _, q := range s.queues {
				q.reviewAt = time.Time{}
			}
			slices.SortStableFunc(s.connections, func(a, b *connection) int { return a.endpoint.number - b.endpoint.number })
		}
	}
}

// send starts batches until the windows are full, or nothing more is ready.
func (s *Sender) send() {
	if s.findQueues(); s.retry.Swap(false) {
		s.probeAll()
	}
	for _, q := range s.queues {
		s.review(q, time.Now())
	}
	// A backlog that has expired fills no window, so the batches of one pass are limited.
	for range 64 {
		now := time.Now()
		if !s.reachedElseWake(s.rateUsedUntil.Add(-rateBurst), now) {
			return
		}
		t, contested := s.nextTurn(now)
		if t.queue == nil {
			return
		}
		bytes := s.sendBatch(t, now)
		switch {
		case t.fair:
			s.credit -= bytes
		case contested:
			s.credit += bytes / fairShare
		}
	}
	s.inbox.signal()
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Status returns the sink's connections and counts. The spool knows its backlog.
func (s *Sender) Status() health.SinkStatus {
	s.mu.Lock()
	status := s.counts
	s.mu.Unlock()
	status.Name, status.Counters, status.Up, status.Endpoints = s.Name, s.reporter.Counters(), false, nil
	for _, ep := range s.endpoints {
		up := ep.connection.Load() != nil && !s.reporter.Knows(ep.alarm())
		status.Up, status.Endpoints = status.Up || up, append(status.Endpoints, health.EndpointStatus{Name: ep.name, Up: up, Delivered: ep.delivered.Load()})
	}
	return status
}

// Ping returns nil once the sender's loop has shown that it is not stuck.
func (s *Sender) Ping(ctx context.Context) error {
	select {
	case s.ping <- struct{}{}:
	case <-s.Done:
	case <-ctx.Done():
		return fmt.Errorf("delivery to sink %s is stuck", s.Name)
	}
	return nil
}

// Handler returns what a local program fetches a pull sink's bulletins from, or nil while that is not open.
func (s *Sender) Handler() (handler http.Handler) {
	if c := s.endpoints[0].connection.Load(); c.isOpen() && s.traits.Pulled {
		handler, _ = c.sink.(http.Handler)
	}
	return handler
}

// errReopen ends a connection that is opened again at once, with no alarm.
var errReopen = errors.New("reopened")

// Recall tells the sender that some of its backlog is no longer owed. A pull sink takes back what it has on offer.
func (s *Sender) Recall() {
	s.Retry()
	if c := s.endpoints[0].connection.Load(); c != nil && s.traits.Pulled {
		c.fail(errReopen)
	}
}
