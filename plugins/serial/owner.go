package serial

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"stationgate/plugins"
)

var (
	errClosed  = errors.New("the line has closed")
	errNoReply = errors.New("the device did not answer")
	errRefused = errors.New("the device refused")
)

// owner is an open line with a dialect. Its goroutine is the only one that writes.
type owner struct {
	*listener
	dialect dialect
	zone    *time.Location

	commands, histories chan func(context.Context) // turns that wait for the line
	closed              chan struct{}

	// These belong to the goroutine.
	polled   []*polled
	nextPoll time.Time
	fresh    bool                   // no history was asked for since the last poll
	crowded  bool                   // no further piece fits before the next one
	overran  bool                   // an answer of history went on after its turn
	paces    map[paceKey]paceRecord // how long a frame of history takes
	failure  error                  // of a write

	// The reader shares these.
	mu           sync.Mutex
	exchange     *exchange // under way, or nil
	asked        []request // the last few for history, whose frames may come late
	historyHeard time.Time // when one was last written or answered
	lastPush     time.Time // when the last minute's live frames began to come
	frameSize    int       // of the largest live frame
}

func newOwner(l *listener) *owner {
	o := &owner{
		listener: l, dialect: l.config.dialect(), zone: l.config.Location(), paces: map[paceKey]paceRecord{}, fresh: true,
		commands: make(chan func(context.Context)), histories: make(chan func(context.Context)), closed: make(chan struct{}),
	}
	for _, device := range o.dialect.devices {
		o.polled = append(o.polled, &polled{device: device})
	}
	l.owner = o
	return o
}

// Run reads and polls until ctx ends or the line breaks.
func (o *owner) Run(ctx context.Context, intake plugins.Intake) error {
	return o.run(ctx, intake, o.own)
}

// own gives the line to polls first, then to commands, and to history only while there is room.
func (o *owner) own(ctx context.Context) error {
	defer close(o.closed)
	o.nextPoll = time.Now()
	for ctx.Err() == nil && o.failure == nil {
		if o.config.Poll > 0 && !time.Now().Before(o.nextPoll) {
			o.pollRound(ctx)
			o.fresh, o.crowded = true, false
		}
		select {
		case turn := <-o.commands:
			turn(ctx)
		default:
			o.awaitTurn(ctx)
		}
	}
	return o.failure
}

func (o *owner) awaitTurn(ctx context.Context) {
	var wake <-chan time.Time
	histories, live := o.histories, o.nextLive()
	if o.crowded {
		histories = nil
	}
	switch {
	case o.config.Poll > 0:
		wake = time.After(time.Until(live))
	case o.crowded:
		wake = time.After(time.Until(live) + time.Second) // by then the push has begun, and is waited for
	}
	select {
	case <-ctx.Done():
	case <-wake:
		o.fresh, o.crowded = true, false
	case turn := <-o.commands:
		turn(ctx)
	case turn := <-histories:
		turn(ctx)
	}
}

// takeTurn runs f as the line's owner, with a context that ends with the caller's or the line.
func (o *owner) takeTurn(ctx context.Context, turns chan<- func(context.Context), f func(context.Context) error) error {
	done := make(chan error, 1)
	turn := func(open context.Context) {
		both, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(open, func() { cancel(errClosed) })()
		done <- f(both)
	}
	select {
	case turns <- turn:
		return <-done
	case <-o.closed:
		return fmt.Errorf("nothing was written: %w", errClosed)
	case <-ctx.Done():
		return fmt.Errorf("nothing was written, since the line was busy: %w", context.Cause(ctx))
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
