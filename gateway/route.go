package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
)

// A route that is told to stop waits this long for the answers to what is in flight, so that a clean
// restart repeats nothing, and then this long for its connections to close.
const landingTime, closingTime = 3 * time.Second, time.Second

// route delivers what the spool owes to one sink. One goroutine, in run, makes every decision;
// each endpoint has another that connects and calls the sink.
type route struct {
	gateway   *Gateway
	name      string
	config    config.Sink
	station   plugins.Station
	traits    plugins.Traits
	reporter  *reporter
	endpoints []*endpoint
	inbox     inbox
	ping      chan struct{}
	task      *task

	plan         *plan
	lanes        []*lane
	links        []*link // the open ones, in the order of their endpoints
	wakeAt       time.Time
	flights      uint64
	lastEndpoint int
	credit       int       // bytes set aside for the lanes that were passed over
	paidAt       time.Time // when the rate limit will have made up for what has been sent
	packer

	// Reused from one pass to the next.
	kinds   []string
	turns   []turn
	answers []answer

	mu    sync.Mutex
	tally tally
}

// tally is a sink's counts, which outlast a reload.
type tally struct {
	inFlight        int
	delivered, held int64
	last            time.Time
	latency         time.Duration // of the last delivery

	sampled int64   // the deliveries since the last Sample
	waited  float64 // the sum of their latencies, in seconds
}

func (g *Gateway) startRoute(name string, cfg *config.Config, counts tally) *route {
	r := &route{
		gateway: g, name: name, config: cfg.Sinks[name], station: cfg.Station, traits: plugins.TraitsOf(cfg.Sinks[name].Plugin),
		reporter: g.alarms.of("sink " + name), inbox: inbox{wake: make(chan struct{}, 1)}, ping: make(chan struct{}),
		lastEndpoint: -1, tally: counts,
	}
	names := r.traits.Endpoints
	if len(names) == 0 {
		names = []string{r.config.Type}
	}
	for i, name := range names {
		ep := &endpoint{number: i, name: name, alarm: "down"}
		if len(names) > 1 {
			ep.alarm = fmt.Sprintf("down:%d", i+1)
		}
		r.endpoints = append(r.endpoints, ep)
	}
	r.task = start(r.run)
	return r
}

func (r *route) run(ctx context.Context) {
	var connections []*task
	for _, ep := range r.endpoints {
		connections = append(connections, start(func(ctx context.Context) {
			supervise(ctx, r.reporter, ep.alarm, "bulletins wait in the spool meanwhile; `stationgate check --live` says more",
				r.config.Retry.Std(), func(ctx context.Context) (bool, error) {
					for {
						if worked, err := r.connect(ctx, ep); !errors.Is(err, errRecalled) {
							return worked, err
						}
					}
				})
		}))
	}
	defer stopAll(closingTime, connections...)

	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		stored := r.gateway.spool.Changed()
		r.wakeAt = time.Time{}
		r.review()
		r.send()
		r.watchLinks(time.Now())
		if timer.Stop(); !r.wakeAt.IsZero() {
			timer.Reset(time.Until(r.wakeAt))
		}
		select {
		case <-stored:
		case <-r.inbox.wake:
		case <-timer.C:
		case <-r.ping:
		case <-ctx.Done():
		}
	}

	deadline := time.After(landingTime)
	for r.review(); !r.traits.Pulled && slices.ContainsFunc(r.links, func(l *link) bool { return l.count > 0 }); r.review() {
		select {
		case <-r.inbox.wake:
		case <-deadline:
			return
		}
	}
}

// reached reports whether a time has come, and if not, has the route woken then.
func (r *route) reached(t, now time.Time) bool {
	if now.Before(t) && (r.wakeAt.IsZero() || t.Before(r.wakeAt)) {
		r.wakeAt = t
	}
	return !now.Before(t)
}

// review takes in what has happened since the last pass: a reload, answers, and links that broke or opened.
func (r *route) review() {
	if plan := r.gateway.plan.Load(); plan != r.plan {
		r.plan = plan
		r.printer = envelope.NewPrinter(envelope.Style{TimeLayout: plan.Envelope.TimeLayout, Rename: r.config.RenameHeaders, Add: r.config.AddHeaders})
	}
	// A link's last answers count even though it is broken, so that as little as possible repeats.
	broken := slices.DeleteFunc(slices.Clone(r.links), func(l *link) bool { return l.ctx.Err() == nil })
	r.answers = r.inbox.swap(r.answers)
	r.settle(r.answers)
	for _, l := range broken {
		for _, f := range l.flights {
			f.lane.halted.Store(true)
			f.lane.inFlight -= f.left
			f.left = 0
		}
		r.links = slices.DeleteFunc(r.links, func(other *link) bool { return other == l })
	}
	for _, ep := range r.endpoints {
		if l := ep.link.Load(); l != nil && l.ctx.Err() == nil && !slices.Contains(r.links, l) {
			r.links = append(r.links, l)
			slices.SortStableFunc(r.links, func(a, b *link) int { return a.endpoint.number - b.endpoint.number })
		}
	}
}

// send starts flights until the windows are full, or nothing more is ready.
func (r *route) send() {
	r.findLanes()
	// A backlog that has expired fills no window, so the flights of one pass are limited.
	for range 64 {
		now := time.Now()
		if !r.reached(r.paidAt.Add(-rateBurst), now) {
			return
		}
		t, contested := r.nextTurn(now)
		if t.lane == nil {
			return
		}
		bytes := r.launch(t, now)
		switch {
		case t.fair:
			r.credit -= bytes
		case contested:
			r.credit += bytes / fairShare
		}
		if r.config.Rate > 0 {
			r.paidAt = later(r.paidAt, now).Add(time.Duration(float64(bytes) / float64(r.config.Rate) * float64(time.Second)))
		}
	}
	r.inbox.signal()
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// watchLinks gives up on those that have stopped answering.
func (r *route) watchLinks(now time.Time) {
	inFlight := 0
	for _, l := range r.links {
		inFlight += l.count
		limit := r.config.Timeout.Std()
		switch {
		case l.ctx.Err() != nil:
		case l.count == 0:
			// With something to send, only a confirmation shows that a new link works.
			r.reporter.Clear(l.endpoint.alarm)
		case !r.traits.Pulled && r.reached(l.progress.Add(limit+l.window.crossing(l.bytes)), now):
			l.endpoint.shunUntil = now.Add(4 * limit)
			l.fail(fmt.Errorf("no answer for %s, with %s in flight", now.Sub(l.progress).Round(time.Second), counted(int64(l.count), "bulletin")))
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally.inFlight = inFlight
}
