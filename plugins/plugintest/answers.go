package plugintest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"stationgate/plugins"
)

// Deliver sends one batch and waits until it is answered or ctx ends. It returns the answers, in
// which ErrUnanswered marks those that never came. Its error is from Send or ctx, or says how the
// answers broke the contract.
func Deliver(ctx context.Context, sink plugins.Sink, batch []plugins.Envelope) ([]error, error) {
	t := newTally(len(batch))
	err := sink.Send(ctx, batch, t.answer)
	if err == nil {
		select {
		case <-t.settled:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	answers, fault := t.result()
	if fault != nil {
		err = fault
	}
	return answers, err
}

// ErrUnanswered stands for an answer that a sink has not given.
var ErrUnanswered = errors.New("no answer")

// A tally collects the answers to one batch.
type tally struct {
	mu      sync.Mutex
	answers []error
	left    int
	fault   error
	begun   chan struct{} // closed by the first answer
	settled chan struct{} // closed by the last answer, or by a fault
}

func newTally(n int) *tally {
	t := &tally{answers: slices.Repeat([]error{ErrUnanswered}, n), left: n, begun: make(chan struct{}), settled: make(chan struct{})}
	if n == 0 {
		close(t.settled)
	}
	return t
}

func (t *tally) answer(i int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fault != nil {
		return
	}
	waiting := t.left > 0
	switch {
	case i < 0 || i >= len(t.answers):
		t.fault = fmt.Errorf("it answered for a bulletin that it was not sent: index %d of a batch of %d", i, len(t.answers))
	case t.answers[i] != ErrUnanswered: //nolint:errorlint // only the marker itself counts
		t.fault = fmt.Errorf("it answered twice for one bulletin: index %d of a batch of %d", i, len(t.answers))
	default:
		if t.left == len(t.answers) {
			close(t.begun)
		}
		t.answers[i] = err
		t.left--
	}
	if waiting && (t.left == 0 || t.fault != nil) {
		close(t.settled)
	}
}

func (t *tally) result() (answers []error, fault error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.answers), t.fault
}
