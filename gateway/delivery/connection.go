package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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
	window         window
	batches        []*batch  // in flight, oldest first
	count          int       // the bulletins in flight
	bytes          int       // in flight and counted against the window
	allBytes       int       // in flight, overdue ones included
	sent           uint64    // all the bulletins that it has been sent
	answeredBytes  int64     // all the bytes that have been answered
	newestAnswered uint64    // the highest number of a bulletin that has been answered
	progress       time.Time // of the last answer, or of the first send after being idle
	answeredAt     time.Time // of the last answer

	// See overdue.go.
	checkAt, deadline time.Time
	outsideWindow     int // the bulletins in flight that were sent outside the window
	overtakenProbes   int
	quiet             bool // everything in the window has become overdue, and nothing has been answered since
	retiring          bool // it gets nothing more, and is replaced once only overdue bulletins are left
	timedOut          bool // it was closed for want of answers
}

func (c *connection) isOpen() bool { return c != nil && c.ctx.Err() == nil }

// answer is what a sink said about n bulletins of a batch, from the ith on.
type answer struct {
	batch *batch
	i, n  int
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
	split := refusal != nil && refusal.Final && b.envelopes[i].Bundle && !b.probe
	if split {
		err = errSplit
	}
	if split || refusal != nil && !refusal.Final {
		b.envelopes[i].Attempt.Withdraw() // before the sink can send the next, so that none overtakes this one
	}
	first, n := b.bulletinsOf(i)
	if in.answers = append(in.answers, answer{b, first, n, err}); len(in.answers) == 1 {
		in.signal()
	}
}

func (s *Sender) keepConnected(ctx context.Context, ep *endpoint) {
	s.retrying.Repeat(ctx, s.backoff(), func(ctx context.Context) (worked bool, err error) {
		for err = errReopen; errors.Is(err, errReopen); {
			worked, err = s.connect(ctx, ep)
		}
		if len(s.endpoints) > 1 {
			err = fmt.Errorf("%s: %w", ep.name, err)
		}
		return worked, err
	}, s.failures(ep.alarm(), "bulletins wait in the spool meanwhile; `stationgate check --live` says more"))
}

// failures returns a function that raises an alarm for each error.
func (s *Sender) failures(alarm, advice string) func(error) {
	return func(err error) {
		if s.reporter.Alarm(alarm, err.Error(), advice); plugins.AsRefusal(err) != nil {
			s.watchFiles()
		}
	}
}

// alarmIfHung raises an alarm if the sink is still in a call a moment after ctx has ended, as it is on
// a mount that hangs. The endpoint is not opened again meanwhile, since that call may yet write.
func (s *Sender) alarmIfHung(ctx context.Context, ep *endpoint) (returned func()) {
	done := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-done:
		case <-time.After(closeTime):
			ep.tried.Store(true)
			s.inbox.signal()
			s.reporter.Alarm(ep.alarm(), fmt.Sprintf("%s hangs, and cannot be interrupted (%v)", ep.name, context.Cause(ctx)),
				"look for a disk or a share that does not answer; bulletins wait in the spool, and it goes on by itself")
		}
	})
	return func() {
		stop()
		close(done)
	}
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
	returned := s.alarmIfHung(opening, ep)
	s.noteFiles()
	sink, err := s.Config.Plugin.Open(opening, plugins.Env{
		Name: s.Name, Station: s.station, Endpoint: ep.number, Compress: s.Config.Compress, Bundle: s.Config.Bundle,
		Log: s.reporter.Log, Monitor: s.reporter.Monitor(fail),
	})
	returned()
	opened()
	if err != nil {
		return false, err
	}
	c := &connection{ctx: ctx, fail: fail, endpoint: ep, sink: sink, outgoing: make(chan *batch, 64), window: newWindow(s.traits.RoundTrips), progress: time.Now()}
	ep.connection.Store(c)
	s.inbox.signal()

	defer s.alarmIfHung(ctx, ep)()
	var receiving sync.WaitGroup
	if s.Config.Commands {
		receiving.Go(func() { s.receiveCommands(ctx, "commands"+ep.suffix, sink) })
	}
	s.callSink(c)
	ep.connection.Store(nil)
	if err := sink.Close(); err != nil {
		s.reporter.Log.Debug("close", "error", err)
	}
	receiving.Wait()
	return c.worked.Load(), context.Cause(ctx)
}

// callSink calls the sink with each batch, until the connection ends.
func (s *Sender) callSink(c *connection) {
	for c.isOpen() {
		select {
		case <-c.ctx.Done():
		case b := <-c.outgoing:
			if len(c.outgoing) >= cap(c.outgoing)-1 {
				s.inbox.signal() // there is room again
			}
			if err := s.sendUnwithdrawn(c, b); err != nil {
				c.fail(err)
			}
		}
	}
}

// sendUnwithdrawn calls the sink with those of a batch's envelopes whose streams have not stopped since it was made.
func (s *Sender) sendUnwithdrawn(c *connection, b *batch) error {
	if !slices.ContainsFunc(b.envelopes, func(e plugins.Envelope) bool { return e.Withdrawn() }) {
		return c.sink.Send(c.ctx, b.envelopes, func(i int, err error) { s.inbox.put(b, i, err) })
	}
	var envelopes []plugins.Envelope
	var indexes []int
	for i, e := range b.envelopes {
		if e.Withdrawn() {
			s.inbox.put(b, i, plugins.ErrWithdrawn)
		} else {
			envelopes, indexes = append(envelopes, e), append(indexes, i)
		}
	}
	if len(envelopes) == 0 {
		return nil
	}
	return c.sink.Send(c.ctx, envelopes, func(i int, err error) {
		if i >= 0 && i < len(indexes) {
			s.inbox.put(b, indexes[i], err)
		} else {
			s.inbox.put(b, -1, err) // which ends the connection
		}
	})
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
	s.retrying.Repeat(ctx, s.backoff(), func(ctx context.Context) (bool, error) {
		// Receive does not say when it is ready, so one that has not failed for a while is taken to be.
		defer time.AfterFunc(3*time.Second, func() { s.reporter.Clear(alarm) }).Stop()
		return false, source.Receive(ctx, func(c plugins.Command) error { return s.shared.Command(s.Name, c) })
	}, s.failures(alarm, "commands do not arrive meanwhile; `stationgate check --live` says more"))
}
