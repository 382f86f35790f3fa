package line

import (
	"context"
	"errors"
	"fmt"
)

// ErrClosed is the cause with which a context from WhileOpen ends when the line closes.
var ErrClosed = errors.New("the line has closed")

// Turns is a queue of tasks that wait for the line. The one goroutine that writes to the line receives
// from it, and runs each task when it has time.
type Turns chan func()

// Take has the line's goroutine run f, and waits for it. ctx must come from WhileOpen.
func (t Turns) Take(ctx context.Context, f func() error) error {
	done := make(chan error, 1)
	select {
	case t <- func() { done <- f() }:
		return <-done
	case <-ctx.Done():
	}
	if errors.Is(context.Cause(ctx), ErrClosed) {
		return fmt.Errorf("nothing was written: %w", ErrClosed)
	}
	return fmt.Errorf("nothing was written, since the line was busy: %w", context.Cause(ctx))
}

// WhileOpen returns a context that ends with ctx, or with open, which must end when the line closes.
func WhileOpen(ctx, open context.Context) (both context.Context, release func()) {
	both, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(open, func() { cancel(ErrClosed) })
	return both, func() { stop(); cancel(nil) }
}
