package plugintest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"stationgate/plugins"
)

// Check is one promise of the contract.
type Check struct {
	Promise string // such as "confirms a bulletin"
	// Run returns nil if the promise was kept, and otherwise says what happened instead.
	Run func(ctx context.Context) error
}

// T is the part of *testing.T that a suite uses.
type T interface {
	Helper()
	Context() context.Context
	Errorf(format string, args ...any)
}

// ErrCannotOpen marks a check that failed because the plugin did not open. Later checks would fail in the same
// way.
var ErrCannotOpen = errors.New("it could not be opened")

const (
	defaultPatience = 30 * time.Second
	// stopLimit is how long stopping may take. The gateway allows less, but a test machine may be busy.
	stopLimit = 5 * time.Second
)

func test(t T, checks []Check) {
	t.Helper()
	for _, c := range checks {
		err := c.Run(t.Context())
		if err != nil {
			t.Errorf("broken promise %q: %v", c.Promise, err)
		}
		if errors.Is(err, ErrCannotOpen) {
			return
		}
	}
}

// within runs do, and stops waiting for it after limit. The error then starts with what, such as "Open did not
// return".
func within(ctx context.Context, limit time.Duration, what string, do func() error) error {
	done := make(chan error, 1)
	go func() { done <- do() }()
	select {
	case err := <-done:
		return err
	case <-time.After(limit):
		return fmt.Errorf("%s within %v", what, limit)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

type config[P io.Closer] interface {
	Validate() error
	Open(ctx context.Context, env plugins.Env) (P, error)
}

// open opens a plugin as the gateway does: with a context that ends as soon as Open has returned.
func open[P io.Closer](ctx context.Context, c config[P], log *slog.Logger, patience time.Duration) (P, *Monitor, error) {
	var none, opened P
	if err := c.Validate(); err != nil {
		return none, nil, fmt.Errorf("%w: %w", ErrCannotOpen, err)
	}
	env, monitor := NewEnv()
	env.Log = cmp.Or(log, env.Log)
	opening, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := within(ctx, patience+stopLimit, "Open did not return", func() (err error) {
		opened, err = c.Open(opening, env)
		return err
	})
	if err != nil {
		return none, nil, fmt.Errorf("%w: %w", ErrCannotOpen, err)
	}
	return opened, monitor, nil
}

func closeWithin(ctx context.Context, plugin io.Closer) error {
	return within(context.WithoutCancel(ctx), stopLimit, "Close did not return", plugin.Close)
}
