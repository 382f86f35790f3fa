package plugins

import "fmt"

// Outstanding tracks which envelopes of one batch have not been answered yet, and so enforces that
// each gets exactly one answer. It is not safe for concurrent use.
type Outstanding struct {
	answered []bool
	left     int
}

// NewOutstanding starts to track a batch of n envelopes.
func NewOutstanding(n int) Outstanding { return Outstanding{make([]bool, n), n} }

// Answer records the answer for batch[i]. If no such answer is due, it changes nothing and returns
// an error that says what the sink did wrong.
func (o *Outstanding) Answer(i int) error {
	switch {
	case i < 0 || i >= len(o.answered):
		return fmt.Errorf("it answered for a bulletin that it was not sent: index %d of a batch of %d", i, len(o.answered))
	case o.answered[i]:
		return fmt.Errorf("it answered twice for one bulletin: index %d of a batch of %d", i, len(o.answered))
	}
	o.answered[i] = true
	o.left--
	return nil
}

// Has reports whether batch[i] still awaits its answer.
func (o *Outstanding) Has(i int) bool { return i >= 0 && i < len(o.answered) && !o.answered[i] }

// Len returns how many answers are still due.
func (o *Outstanding) Len() int { return o.left }

// WithdrawIfRefused withdraws the attempt of batch[i] if its answer is from Later. It is for whatever stands in
// for the gateway, and ignores an index that is not in the batch.
func WithdrawIfRefused(batch []Envelope, i int, answer error) {
	if refusal := AsRefusal(answer); refusal != nil && !refusal.Final && i >= 0 && i < len(batch) && batch[i].Attempt != nil {
		batch[i].Attempt.Withdraw()
	}
}
