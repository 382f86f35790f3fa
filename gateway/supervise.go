package gateway

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// task is a goroutine that can be told to stop.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func start(run func(ctx context.Context)) *task {
	ctx, cancel := context.WithCancel(context.Background())
	t := &task{cancel, make(chan struct{})}
	go func() {
		defer close(t.done)
		run(ctx)
	}()
	return t
}

// stopAll stops tasks side by side, and reports whether all ended within the limit.
func stopAll(limit time.Duration, tasks ...*task) bool {
	for _, t := range tasks {
		t.cancel()
	}
	deadline := time.After(limit)
	for _, t := range tasks {
		select {
		case <-t.done:
		case <-deadline:
			return false
		}
	}
	return true
}

// backoff gives pauses that double up to a limit. They are jittered, so that the stations of a
// province do not all return to their broker at once.
type backoff struct {
	limit, last time.Duration
}

func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, 100*time.Millisecond), b.limit)
	return b.last/2 + rand.N(b.last/2+1)
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// supervise repeats an attempt until ctx ends, and raises an alarm for each failure. The attempt
// clears it, since only it knows when things work. The pauses start short again after an attempt
// that did some work or that lasted.
func supervise(ctx context.Context, to *reporter, alarm, advice string, limit time.Duration, attempt func(context.Context) (worked bool, err error)) {
	pause := backoff{limit: limit}
	for {
		began := time.Now()
		worked, err := attempt(ctx)
		if ctx.Err() != nil {
			return
		}
		to.Alarm(alarm, cmp.Or(err, errStopped).Error(), advice)
		if worked || time.Since(began) > time.Minute {
			pause.last = 0
		}
		if !sleep(ctx, pause.next()) {
			return
		}
	}
}

var errStopped = errors.New("it stopped without saying why")
