package plugintest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"stationgate/plugins"
)

// Deliver sends one batch and waits until it is answered or ctx ends. It returns the answers, in
// which ErrUnanswered marks those that never came. Its error is from Send or ctx, or says how the
// answers broke the contract. As in the gateway, an answer of Later withdraws its envelope's Attempt.
func Deliver(ctx context.Context, sink plugins.Sink, batch []plugins.Envelope) ([]error, error) {
	t := newBatchAnswers(batch)
	err := sink.Send(ctx, batch, t.answer)
	if err == nil {
		select {
		case <-t.done:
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

// batchAnswers collects the answers to one batch.
type batchAnswers struct {
	batch []plugins.Envelope

	mu      sync.Mutex
	answers []error
	due     plugins.Outstanding
	fault   error         // how the answers broke the contract
	begun   chan struct{} // closed by the first answer
	done    chan struct{} // closed by the last answer, or by a fault
}

func newBatchAnswers(batch []plugins.Envelope) *batchAnswers {
	n := len(batch)
	t := &batchAnswers{batch: batch, answers: slices.Repeat([]error{ErrUnanswered}, n), due: plugins.NewOutstanding(n), begun: make(chan struct{}), done: make(chan struct{})}
	if n == 0 {
		close(t.done)
	}
	return t
}

func (t *batchAnswers) answer(i int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fault != nil {
		return
	}
	due := t.due.Len()
	if t.fault = t.due.Answer(i); t.fault == nil {
		plugins.WithdrawIfRefused(t.batch, i, err)
		if t.answers[i] = err; due == len(t.answers) {
			close(t.begun)
		}
	}
	if due > 0 && (t.due.Len() == 0 || t.fault != nil) {
		close(t.done)
	}
}

func (t *batchAnswers) result() (answers []error, fault error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.answers), t.fault
}
