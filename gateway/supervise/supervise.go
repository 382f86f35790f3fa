// Package supervise starts and stops goroutines, and repeats what fails, with growing pauses.
// It imports only the plugin contract.
package supervise

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"stationgate/plugins"
)

// Task is a goroutine that can be told to stop.
type Task struct {
	Cancel context.CancelFunc
	Done   chan struct{}
}

// Start calls run in a new goroutine.
func Start(run func(ctx context.Context)) *Task {
	ctx, cancel := context.WithCancel(context.Background())
	t := &Task{cancel, make(chan struct{})}
	go func() {
		defer close(t.Done)
		run(ctx)
	}()
	return t
}

// StopAll stops tasks side by side, and reports whether all ended within the limit.
func StopAll(limit time.Duration, tasks ...*Task) bool {
	for _, t := range tasks {
		t.Cancel()
	}
	deadline := time.After(limit)
	for _, t := range tasks {
		select {
		case <-t.Done:
		case <-deadline:
			return false
		}
	}
	return true
}

// Backoff gives pauses that double up to a limit. They are jittered, so that the stations of a
// province do not all return to their broker at once.
type Backoff struct {
	Limit time.Duration
	last  time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, 100*time.Millisecond), b.Limit)
	return b.last/2 + rand.N(b.last/2+1)
}

// Reset makes the pauses start short again.
func (b *Backoff) Reset() { b.last = 0 }

// ErrStopped stands in for the error of a plugin that stopped and gave none.
var ErrStopped = errors.New("it stopped without saying why")

// Repeat calls attempt until ctx ends, and passes each failure to failed. The pauses between attempts
// grow up to limit, and start short again after one that did some work or lasted a minute.
func Repeat(ctx context.Context, limit time.Duration, attempt func(context.Context) (worked bool, err error), failed func(error)) {
	pause := Backoff{Limit: limit}
	for {
		began := time.Now()
		worked, err := attempt(ctx)
		if ctx.Err() != nil {
			return
		}
		failed(cmp.Or(err, ErrStopped))
		if worked || time.Since(began) > time.Minute {
			pause.Reset()
		}
		if !plugins.Sleep(ctx, pause.Next()) {
			return
		}
	}
}
