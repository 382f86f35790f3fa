// Package sinktest stands in for the gateway's part in keeping order, in the tests of the built-in sinks.
package sinktest

import (
	"context"
	"slices"

	"stationgate/plugins"
)

// Withdrawing gives each stream of a batch an attempt, and withdraws it at a Later, as the gateway does.
type Withdrawing struct{ plugins.Sink }

// Send implements plugins.Sink.
func (w Withdrawing) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	batch, attempts := slices.Clone(batch), map[string]*plugins.Attempt{}
	for i := range batch {
		stream := batch[i].Get(plugins.IIIII) + " " + batch[i].Kind
		if attempts[stream] == nil {
			attempts[stream] = new(plugins.Attempt)
		}
		batch[i].Attempt = attempts[stream]
	}
	return w.Sink.Send(ctx, batch, func(i int, err error) {
		if refusal := plugins.AsRefusal(err); refusal != nil && !refusal.Final {
			batch[i].Attempt.Withdraw()
		}
		answer(i, err)
	})
}
