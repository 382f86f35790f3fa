package plugintest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"stationgate/plugins"
)

// SinkSuite is the contract of a sink. It sends some thousands of made-up surface-minute bulletins
// of station StationID, so the far side must be one for tests, and must take them.
type SinkSuite struct {
	Config plugins.SinkConfig

	// ReadBack, if set, returns what the far side has stored so far, oldest first; it may leave out
	// what it has returned before. It is called until all that was confirmed has shown up. Envelopes are
	// matched by UUID, and their bodies and headers compared. If the far side keeps no headers, return
	// envelopes without any: they are then matched by body.
	ReadBack func(ctx context.Context) ([]plugins.Envelope, error)
	// Unordered says that ReadBack cannot tell the order of arrival.
	Unordered bool
	// Stall, if set, makes the far side stop answering until resume is called.
	Stall func() (resume func())

	Patience time.Duration // for opening and for each batch; 0 is 30 s
	Log      *slog.Logger  // for the plugin; nil discards
}

// Test runs the checks, and reports each broken promise to t.
func (s SinkSuite) Test(t T) {
	t.Helper()
	test(t, s.Checks())
}

// Checks returns the checks, to be run one after another. Each opens the sink anew.
func (s SinkSuite) Checks() []Check {
	s.Patience = cmp.Or(s.Patience, defaultPatience)
	checks := []Check{
		s.check("confirms a bulletin", func(c *connection) error { return c.deliver(Envelopes(1)) }),
		s.check("takes batch after batch, in order", func(c *connection) error {
			return c.deliver(Envelopes(100), Envelopes(1), Envelopes(150))
		}),
		s.check("carries any bytes and any header text", func(c *connection) error { return c.deliver(Awkward()) }),
		s.check("takes a bulletin a second time", (*connection).repeat),
		s.check("carries the largest bulletin, or refuses only that one", (*connection).largest),
		s.check("stops when it is cancelled", (*connection).interrupt),
	}
	if s.Stall != nil {
		checks = append(checks, s.check("confirms nothing, and can be cancelled, while the far side is silent", (*connection).stalled))
	}
	return append(checks, s.check("works again once reopened", func(c *connection) error { return c.deliver(Envelopes(3)) }))
}

// A connection is one opening of the sink under test.
type connection struct {
	SinkSuite
	sink    plugins.Sink
	monitor *Monitor
	ctx     context.Context // of the check
	sending context.Context // the one that every Send gets
	cancel  context.CancelFunc
	batches []*batchAnswers
}

func (s SinkSuite) check(promise string, run func(*connection) error) Check {
	return Check{promise, func(ctx context.Context) error {
		sink, monitor, err := open[plugins.Sink](ctx, s.Config, s.Log, s.Patience)
		if err != nil {
			return err
		}
		c := &connection{SinkSuite: s, sink: sink, monitor: monitor, ctx: ctx}
		c.sending, c.cancel = context.WithCancel(ctx)
		err = run(c)
		c.cancel()
		closeErr := closeWithin(ctx, sink)
		for _, t := range c.batches {
			if _, fault := t.result(); fault != nil {
				return fault
			}
		}
		return cmp.Or(err, closeErr)
	}}
}

// expect returns a new collector for the answers to a batch.
func (c *connection) expect(batch []plugins.Envelope) *batchAnswers {
	c.batches = append(c.batches, newBatchAnswers(batch))
	return c.batches[len(c.batches)-1]
}

// send sends the batches as one attempt, without waiting in between, and returns the answers to all of them.
func (c *connection) send(batches ...[]plugins.Envelope) ([]error, error) {
	first := len(c.batches)
	var sent []plugins.Envelope
	attempt := new(plugins.Attempt)
	for _, batch := range batches {
		batch = clone(batch, attempt)
		t := c.expect(batch)
		if err := within(c.ctx, c.Patience, "Send did not return", func() error { return c.sink.Send(c.sending, batch, t.answer) }); err != nil {
			return nil, cmp.Or(c.monitor.Err(), err)
		}
		sent = append(sent, batch...)
	}
	var all []error
	for _, t := range c.batches[first:] {
		select {
		case <-t.done:
		case <-c.monitor.Failed():
			return nil, c.monitor.Err()
		case <-time.After(c.Patience):
			return nil, fmt.Errorf("it left bulletins without an answer for %v; each needs exactly one", c.Patience)
		case <-c.ctx.Done():
			return nil, context.Cause(c.ctx)
		}
		answers, fault := t.result()
		if fault != nil {
			return nil, fault
		}
		all = append(all, answers...)
	}
	if !slices.EqualFunc(sent, slices.Concat(batches...), func(a, b plugins.Envelope) bool {
		return bytes.Equal(a.Body, b.Body) && slices.Equal(a.Headers, b.Headers)
	}) {
		return nil, errors.New("it changed the batch, which belongs to the gateway")
	}
	return all, c.monitor.Err()
}

// clone copies a batch, and makes it part of an attempt.
func clone(batch []plugins.Envelope, attempt *plugins.Attempt) []plugins.Envelope {
	batch = slices.Clone(batch)
	for i := range batch {
		batch[i].Body, batch[i].Headers, batch[i].Attempt = bytes.Clone(batch[i].Body), slices.Clone(batch[i].Headers), attempt
	}
	return batch
}

func (c *connection) confirm(batches ...[]plugins.Envelope) error {
	answers, err := c.send(batches...)
	if err != nil {
		return err
	}
	for i, answer := range answers {
		if answer != nil {
			return fmt.Errorf("it did not confirm bulletin %d of %d: %w", i+1, len(answers), answer)
		}
	}
	return nil
}

func (c *connection) deliver(batches ...[]plugins.Envelope) error {
	if err := c.confirm(batches...); err != nil {
		return err
	}
	return c.arrived(slices.Concat(batches...))
}

// repeat sends bulletins a second time, as the gateway does when a confirmation was lost.
func (c *connection) repeat() error {
	batch := Envelopes(3)
	if err := c.confirm(batch[:2]); err != nil {
		return err
	}
	if err := c.confirm(batch); err != nil {
		return fmt.Errorf("a repeat is to be confirmed like any other bulletin, but %w", err)
	}
	return c.arrived(batch)
}

func (c *connection) largest() error {
	body := make([]byte, plugins.MaxBulletin)
	_, _ = rand.Read(body) // never fails
	batch := slices.Concat(Envelopes(1), []plugins.Envelope{Envelope(plugins.SurfaceMinute, body)}, Envelopes(1))
	answers, err := c.send(batch)
	if err != nil {
		return fmt.Errorf("a bulletin of %v broke the connection: %w", plugins.Size(len(body)), err)
	}
	if refusal := plugins.AsRefusal(answers[1]); refusal != nil && refusal.Final {
		// A sink may put off what follows a refusal; the gateway then sends it again.
		if plugins.AsRefusal(answers[2]) != nil {
			answers[2] = c.confirm(batch[2:])
		}
		batch, answers = slices.Delete(batch, 1, 2), slices.Delete(answers, 1, 2)
	}
	if err := cmp.Or(answers...); err != nil {
		return fmt.Errorf("a bulletin of %v is to be confirmed or refused for good, and its neighbours confirmed: %w", plugins.Size(len(body)), err)
	}
	return c.arrived(batch)
}

// sendAndCancel cancels a Send once it has begun to answer, or after wait. It returns what was confirmed.
func (c *connection) sendAndCancel(batch []plugins.Envelope, wait time.Duration) ([]plugins.Envelope, error) {
	batch = clone(batch, new(plugins.Attempt))
	t := c.expect(batch)
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		_ = c.sink.Send(c.sending, batch, t.answer) // a cancelled Send may return anything
	}()
	select {
	case <-t.begun:
	case <-time.After(wait):
	}
	c.cancel()
	if err := within(c.ctx, stopLimit, "it ignored cancellation: Send did not return", func() error { <-returned; return nil }); err != nil {
		return nil, err
	}
	answers, fault := t.result()
	var confirmed []plugins.Envelope
	for i, answer := range answers {
		if answer == nil {
			confirmed = append(confirmed, batch[i])
		}
	}
	return confirmed, fault
}

func (c *connection) interrupt() error {
	// Cancelling before the sink has begun would test nothing, so wait for its first answer.
	confirmed, err := c.sendAndCancel(Envelopes(2000), stopLimit)
	if err != nil {
		return err
	}
	return c.arrived(confirmed)
}

func (c *connection) stalled() error {
	defer c.Stall()()
	confirmed, err := c.sendAndCancel(Envelopes(2000), 500*time.Millisecond)
	if len(confirmed) > 0 {
		return fmt.Errorf("it confirmed %d bulletins that the far side cannot have acknowledged", len(confirmed))
	}
	return err
}

// arrived checks that the far side has what was confirmed.
func (c *connection) arrived(confirmed []plugins.Envelope) error {
	if c.ReadBack == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.Patience)
	defer cancel()
	byUUID, byBody := map[string]int{}, map[string]int{}
	for i, e := range confirmed {
		byUUID[e.Get(plugins.UUID)], byBody[string(e.Body)] = i, i
	}
	var order []int
	seen := make([]bool, len(confirmed))
	for len(order) < len(confirmed) {
		stored, err := c.ReadBack(ctx)
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("reading back: %w", err)
		}
		for _, e := range stored {
			i, ours := byBody[string(e.Body)]
			if len(e.Headers) > 0 {
				i, ours = byUUID[e.Get(plugins.UUID)]
			}
			if !ours || seen[i] {
				continue
			}
			if err := compare(confirmed[i], e); err != nil {
				return err
			}
			seen[i], order = true, append(order, i)
		}
		if missing := len(confirmed) - len(order); missing > 0 && !plugins.Sleep(ctx, 50*time.Millisecond) {
			return fmt.Errorf("it confirmed %d bulletins, but the far side lacks %d of them", len(confirmed), missing)
		}
	}
	if !c.Unordered && !slices.IsSorted(order) {
		return errors.New("the bulletins of one stream arrived out of order")
	}
	return nil
}

func compare(sent, got plugins.Envelope) error {
	if !bytes.Equal(sent.Body, got.Body) {
		return fmt.Errorf("a body changed on the way: %d bytes, %.24q, arrived as %d bytes, %.24q", len(sent.Body), sent.Body, len(got.Body), got.Body)
	}
	for _, h := range sent.Headers {
		if len(got.Headers) > 0 && !slices.Contains(got.Headers, h) {
			return fmt.Errorf("the header %s = %q was lost or changed on the way", h.Name, h.Value)
		}
	}
	return nil
}
