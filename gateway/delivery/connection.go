package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"stationgate/gateway/supervise"
	"stationgate/plugins"
)

// endpoint is one of the places that a sink can connect to. Each is kept connected.
type endpoint struct {
	number     int
	name       string
	suffix     string // of the ids of its alarms, if the sink has several endpoints
	connection atomic.Pointer[connection]
	tried      atomic.Bool // its first opening has ended, one way or the other
	delivered  atomic.Int64

	// These belong to the sender's loop.
	latency    time.Duration // a moving average
	measured   time.Time
	avoidUntil time.Time // it has stopped answering, so the others come first
}

func (ep *endpoint) alarm() string { return "down" + ep.suffix }

// connection is one opening of an endpoint. It ends when its ctx does.
type connection struct {
	ctx      context.Context
	fail     context.CancelCauseFunc
	endpoint *endpoint
	sink     plugins.Sink
	outgoing chan *batch
	worked   atomic.Bool // it has confirmed a bulletin

	// These belong to the sender's loop.
	window       window
	batches      []*batch  // in flight, oldest first
	count, bytes int       // in flight
	answered     int64     // all the bytes that have been answered
	progress     time.Time // of the last answer, or of the first send after being idle
}

func (c *connection) isOpen() bool { return c != nil && c.ctx.Err() == nil }

// answer is what a sink said about one bulletin of a batch.
type answer struct {
	batch *batch
	i     int
	err   error
}

// inbox passes answers to the sender's loop without making the sink wait for it.
type inbox struct {
	mu      sync.Mutex
	answers []answer
	wake    chan struct{}
}

func (in *inbox) signal() { plugins.Wake(in.wake) }

func (in *inbox) take() (answers []answer) {
	in.mu.Lock()
	defer in.mu.Unlock()
	answers, in.answers = in.answers, nil
	return answers
}

// put is the plugins.Answer of a batch. It is called from the sink's goroutines.
func (in *inbox) put(b *batch, i int, err error) {
	refusal := plugins.AsRefusal(err)
	if err != nil && refusal == nil {
		b.connection.fail(err)
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if err := b.outstanding.Answer(i); err != nil {
		b.connection.fail(err)
		return
	}
	if refusal != nil && !refusal.Final {
		b.envelopes[i].Attempt.Withdraw() // before the sink can send the next, so that none overtakes this one
	}
	if in.answers = append(in.answers, answer{b, i, err}); len(in.answers) == 1 {
		in.signal()
	}
}

func (s *Sender) keepConnected(ctx context.Context, ep *endpoint) {
	supervise.Repeat(ctx, s.Config.Retry.Std(), func(ctx context.Context) (worked bool, err error) {
		for err = errReopen; errors.Is(err, errReopen); {
			worked, err = s.connect(ctx, ep)
		}
		if len(s.endpoints) > 1 {
			err = fmt.Errorf("%s: %w", ep.name, err)
		}
		return worked, err
	}, s.reporter.Failures(ep.alarm(), "bulletins wait in the spool meanwhile; `stationgate check --live` says more"))
}

// connect opens an endpoint, and passes batches to it until it breaks.
func (s *Sender) connect(ctx context.Context, ep *endpoint) (worked bool, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	context.AfterFunc(ctx, func() {
		ep.tried.Store(true)
		s.inbox.signal()
	})
	opening, opened := context.WithTimeout(ctx, s.Config.Timeout.Std())
	sink, err := s.Config.Plugin.Open(opening, plugins.Env{
		Name: s.Name, Station: s.station, Endpoint: ep.number, Compress: s.Config.Compress, Log: s.reporter.Log, Monitor: s.reporter.Monitor(fail),
	})
	opened()
	if err != nil {
		return false, err
	}
	c := &connection{ctx: ctx, fail: fail, endpoint: ep, sink: sink, outgoing: make(chan *batch, 64), window: newWindow()}
	ep.connection.Store(c)
	s.inbox.signal()

	var receiving sync.WaitGroup
	if s.Config.Commands {
		receiving.Go(func() { s.receiveCommands(ctx, "commands"+ep.suffix, sink) })
	}
	s.passOn(c)
	ep.connection.Store(nil)
	if err := sink.Close(); err != nil {
		s.reporter.Log.Debug("close", "error", err)
	}
	receiving.Wait()
	return c.worked.Load(), context.Cause(ctx)
}

// passOn calls the sink with each batch, until the connection ends.
func (s *Sender) passOn(c *connection) {
	for c.isOpen() {
		select {
		case <-c.ctx.Done():
		case b := <-c.outgoing:
			if len(c.outgoing) >= cap(c.outgoing)-1 {
				s.inbox.signal() // there is room again
			}
			if b.envelopes[0].Withdrawn() {
				for i := range b.envelopes {
					s.inbox.put(b, i, plugins.ErrWithdrawn)
				}
			} else if err := c.sink.Send(c.ctx, b.envelopes, func(i int, err error) { s.inbox.put(b, i, err) }); err != nil {
				c.fail(err)
			}
		}
	}
}

// receiveCommands brings commands for as long as the connection lasts.
func (s *Sender) receiveCommands(ctx context.Context, alarm string, sink plugins.Sink) {
	defer s.reporter.Clear(alarm)
	source, ok := sink.(plugins.CommandSource)
	if !ok {
		s.reporter.Alarm(alarm, "this sink brings no commands", "take `commands = true` out of its settings")
		<-ctx.Done()
		return
	}
	supervise.Repeat(ctx, s.Config.Retry.Std(), func(ctx context.Context) (bool, error) {
		// Receive does not say when it is ready, so one that has not failed for a while is taken to be.
		defer time.AfterFunc(3*time.Second, func() { s.reporter.Clear(alarm) }).Stop()
		return false, source.Receive(ctx, func(c plugins.Command) error { return s.shared.Command(s.Name, c) })
	}, s.reporter.Failures(alarm, "commands do not arrive meanwhile; `stationgate check --live` says more"))
}
