// Package supervise starts and stops goroutines, and repeats what fails, with growing pauses.
// It imports only the plugin contract.
package supervise

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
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
	Limit        time.Duration
	RefusedLimit time.Duration // see AfterRefusal
	last         time.Duration
	refusedSince time.Time
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, 100*time.Millisecond), b.Limit)
	return jitter(b.last)
}

// AfterRefusal is Next, for a far side that is there and says no. The pause then also grows with the
// time for which that has gone on: to an eighth of it, up to RefusedLimit.
func (b *Backoff) AfterRefusal() time.Duration {
	if b.refusedSince.IsZero() {
		b.refusedSince = time.Now()
	}
	return max(b.Next(), jitter(min(time.Since(b.refusedSince)/8, b.RefusedLimit)))
}

func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2+1) }

// ErrStopped stands in for the error of a plugin that stopped and gave none.
var ErrStopped = errors.New("it stopped without saying why")

// Repeat calls attempt until ctx ends, and passes each failure to failed. The pauses between attempts
// grow up to limit, and start short again after one that did some work or lasted a minute.
func Repeat(ctx context.Context, limit time.Duration, attempt func(context.Context) (worked bool, err error), failed func(error)) {
	new(Waker).Repeat(ctx, Backoff{Limit: limit}, attempt, failed)
}

// A Waker can cut short the pauses of the loops that it runs. Its zero value is ready for use.
type Waker struct {
	mu   sync.Mutex
	next chan struct{}
}

// Wake ends the pauses of now, and those that follow the attempts that are under way.
func (w *Waker) Wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.next != nil {
		close(w.next)
		w.next = nil
	}
}

func (w *Waker) woken() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.next == nil {
		w.next = make(chan struct{})
	}
	return w.next
}

// Repeat is the function Repeat, with pauses that are longer after a plugins.Refusal, and that Wake ends.
func (w *Waker) Repeat(ctx context.Context, initial Backoff, attempt func(context.Context) (worked bool, err error), failed func(error)) {
	for pause := initial; ctx.Err() == nil; {
		began, woken := time.Now(), w.woken()
		worked, err := attempt(ctx)
		if ctx.Err() != nil {
			return
		}
		failed(cmp.Or(err, ErrStopped))
		if worked || time.Since(began) > time.Minute {
			pause = initial
		}
		next := pause.Next
		if plugins.AsRefusal(err) != nil {
			next = pause.AfterRefusal
		}
		select {
		case <-time.After(next()):
		case <-woken:
			pause = initial
		case <-ctx.Done():
		}
	}
}
