package gateway

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"stationgate/plugins"
)

// endpoint is one of the places that a sink can connect to. Each is kept connected.
type endpoint struct {
	number    int
	name      string
	alarm     string // the id of its being down
	link      atomic.Pointer[link]
	tried     atomic.Bool // its first opening has ended, one way or the other
	delivered atomic.Int64

	// These belong to the route's goroutine.
	latency   time.Duration // of late
	measured  time.Time
	shunUntil time.Time // it stalled, so others come first
}

// link is one connection. It ends when its ctx does.
type link struct {
	ctx      context.Context
	fail     context.CancelCauseFunc
	endpoint *endpoint
	sink     plugins.Sink
	outgoing chan *flight
	worked   atomic.Bool

	// These belong to the route's goroutine.
	window   window
	flights  []*flight
	count    int // in flight
	bytes    int
	landed   int64     // all the bytes that have been answered
	progress time.Time // of the last answer, or of the first send after being idle
}

// answer is what a sink said about one bulletin.
type answer struct {
	flight *flight
	i      int
	err    error
}

// inbox passes answers to the route's goroutine without making the sink wait for it.
type inbox struct {
	mu      sync.Mutex
	answers []answer
	wake    chan struct{}
}

func (in *inbox) signal() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

// swap returns the waiting answers, and keeps spare for the next.
func (in *inbox) swap(spare []answer) []answer {
	clear(spare)
	in.mu.Lock()
	defer in.mu.Unlock()
	answers := in.answers
	in.answers = spare[:0]
	return answers
}

// errNotSent answers a bulletin that was kept back because an earlier one of its kind was refused.
var errNotSent = errors.New("not sent")

func (r *route) answer(f *flight, i int, err error) {
	if err != nil && !errors.Is(err, errNotSent) {
		refusal := plugins.AsRefusal(err)
		if refusal == nil {
			f.link.fail(err)
			return
		}
		if !refusal.Final {
			f.lane.halted.Store(true)
		}
	}
	r.inbox.mu.Lock()
	valid := i >= 0 && i < len(f.answered) && !f.answered[i]
	if valid {
		f.answered[i] = true
		r.inbox.answers = append(r.inbox.answers, answer{f, i, err})
	}
	first := len(r.inbox.answers) == 1
	r.inbox.mu.Unlock()
	switch {
	case !valid:
		f.link.fail(fmt.Errorf("it answered twice for a bulletin, or for one that it was not sent (number %d of %d)", i, len(f.answered)))
	case first:
		r.inbox.signal()
	}
}

// connect opens an endpoint, and passes flights to it until it breaks.
func (r *route) connect(ctx context.Context, ep *endpoint) (worked bool, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer func() {
		if len(r.endpoints) > 1 {
			err = fmt.Errorf("%s: %w", ep.name, err)
		}
	}()
	context.AfterFunc(ctx, func() {
		ep.tried.Store(true)
		r.inbox.signal()
	})
	opening, opened := context.WithTimeout(ctx, r.config.Timeout.Std())
	sink, err := r.config.Plugin.Open(opening, plugins.Env{
		Name: r.name, Station: r.station, Endpoint: ep.number, Log: r.reporter.log, Monitor: monitor{r.reporter, fail},
	})
	opened()
	if err != nil {
		return false, err
	}
	l := &link{ctx: ctx, fail: fail, endpoint: ep, sink: sink, outgoing: make(chan *flight, 64), window: newWindow()}
	ep.link.Store(l)
	r.inbox.signal()

	var receiving sync.WaitGroup
	if r.config.Commands {
		receiving.Go(func() { r.receive(ctx, ep, sink) })
	}
	r.pump(l)
	ep.link.Store(nil)
	if err := sink.Close(); err != nil {
		r.reporter.log.Debug("close", "error", err)
	}
	receiving.Wait()
	return l.worked.Load(), context.Cause(ctx)
}

func (r *route) pump(l *link) {
	for l.ctx.Err() == nil {
		select {
		case <-l.ctx.Done():
		case f := <-l.outgoing:
			if len(l.outgoing) >= cap(l.outgoing)-1 {
				r.inbox.signal() // there is room again
			}
			if f.lane.halted.Load() {
				for i := range f.envelopes {
					r.answer(f, i, errNotSent)
				}
			} else if err := l.sink.Send(l.ctx, f.envelopes, func(i int, err error) { r.answer(f, i, err) }); err != nil {
				l.fail(err)
			}
			f.passed.Store(true)
		}
	}
}

// receive brings commands for as long as the connection lasts.
func (r *route) receive(ctx context.Context, ep *endpoint, sink plugins.Sink) {
	alarm := "commands" + ep.alarm[len("down"):]
	defer r.reporter.Clear(alarm)
	source, ok := sink.(plugins.CommandSource)
	if !ok {
		r.reporter.Alarm(alarm, "this sink brings no commands", "take `commands = true` out of its settings")
		<-ctx.Done()
		return
	}
	supervise(ctx, r.reporter, alarm, "commands do not arrive meanwhile; `stationgate check --live` says more", r.config.Retry.Std(),
		func(ctx context.Context) (bool, error) {
			// Receive does not say when it is ready, so one that has not failed for a while is taken to be.
			defer time.AfterFunc(3*time.Second, func() { r.reporter.Clear(alarm) }).Stop()
			return false, source.Receive(ctx, func(c plugins.Command) error { return r.gateway.commands.Take(r.name, c) })
		})
}
