package plugintest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"stationgate/plugins"
)

// InputSuite is the contract of an input.
type InputSuite struct {
	Config plugins.InputConfig

	// Feed, if set, makes the source give a new bulletin, unlike any before, and returns the body that
	// the input should hand in, or nil if any will do. It is called once the input is open.
	// Without it the suite can check only opening and stopping.
	Feed func(ctx context.Context) (body []byte, err error)
	// Resumes says that the source keeps what was not read, as a folder does and a serial line does not.
	Resumes bool

	Patience time.Duration // for opening and for each bulletin; 0 is 30 s
	Log      *slog.Logger  // for the plugin; nil discards
}

// Test runs the checks, and reports each broken promise to t.
func (s InputSuite) Test(t T) {
	t.Helper()
	test(t, s.Checks())
}

// Checks returns the checks, to be run one after another. They share one intake, as the runs of
// an input do in the gateway.
func (s InputSuite) Checks() []Check {
	s.Patience = cmp.Or(s.Patience, defaultPatience)
	r := &inputRun{InputSuite: s}
	checks := []Check{{"runs until it is cancelled, then stops", r.idle}}
	if s.Feed != nil {
		checks = append(checks,
			Check{"hands in what its source gives", r.handsIn},
			Check{"stops while the spool is full", r.full})
	}
	if s.Feed != nil && s.Resumes {
		checks = append(checks,
			Check{"hands in again what the spool did not take", r.refused},
			Check{"goes on from its position", r.resumes})
	}
	return checks
}

// An inputRun is the state that the checks of one input share.
type inputRun struct {
	InputSuite
	intake Intake
}

// whileRunning opens and runs the input for as long as do takes. The ctx of do ends if Run returns first.
func (r *inputRun) whileRunning(ctx context.Context, do func(ctx context.Context) error) error {
	input, _, err := open[plugins.Input](ctx, r.Config, r.Log, r.Patience)
	if err != nil {
		return err
	}
	running, cancel := context.WithCancelCause(ctx)
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		cancel(fmt.Errorf("it stopped by itself: %w", cmp.Or(input.Run(running, &r.intake), errors.New("no reason given"))))
	}()
	waiting, stop := context.WithTimeoutCause(running, r.Patience, fmt.Errorf("waited %v", r.Patience))
	defer stop()
	err = do(waiting)
	cancel(nil)
	stopErr := within(ctx, stopLimit, "it ignored cancellation: Run did not return", func() error { <-returned; return nil })
	return cmp.Or(err, stopErr, closeWithin(ctx, input))
}

func (r *inputRun) idle(ctx context.Context) error {
	return r.whileRunning(ctx, func(ctx context.Context) error {
		if plugins.Sleep(ctx, 200*time.Millisecond) {
			return nil
		}
		return context.Cause(ctx)
	})
}

// await waits for a bulletin with this body, skipping the first n that were accepted. A nil body matches any.
func (r *inputRun) await(ctx context.Context, n int, body []byte) error {
	for seen := n; ; {
		got, err := r.intake.Wait(ctx, seen+1)
		if err != nil {
			return fmt.Errorf("the bulletin that was fed in did not come intact (%d others did): %w", len(got)-n, context.Cause(ctx))
		}
		if body == nil || slices.ContainsFunc(got[seen:], func(b plugins.Bulletin) bool { return string(b.Body) == string(body) }) {
			return nil
		}
		seen = len(got)
	}
}

func (r *inputRun) feedAndAwait(ctx context.Context) error {
	n := len(r.intake.Bulletins())
	body, err := r.Feed(ctx)
	if err != nil {
		return fmt.Errorf("feeding: %w", err)
	}
	return r.await(ctx, n, body)
}

func (r *inputRun) handsIn(ctx context.Context) error { return r.whileRunning(ctx, r.feedAndAwait) }

// feedUntilAccept feeds one bulletin, and stops the input once it has tried to hand something in.
func (r *inputRun) feedUntilAccept(ctx context.Context) (body []byte, err error) {
	var calls int
	r.intake.change(func() { calls = r.intake.calls })
	err = r.whileRunning(ctx, func(running context.Context) error {
		if body, err = r.Feed(ctx); err != nil {
			return fmt.Errorf("feeding: %w", err)
		}
		if err := r.intake.WaitForCalls(running, calls+1); err != nil {
			return fmt.Errorf("it handed nothing in: %w", err)
		}
		return nil
	})
	return body, err
}

func (r *inputRun) full(ctx context.Context) error {
	r.intake.SetFull(true)
	defer r.intake.SetFull(false)
	_, err := r.feedUntilAccept(ctx)
	return err
}

func (r *inputRun) refused(ctx context.Context) error {
	// Catch up first, so that the refusal meets the bulletin that is fed below.
	if err := r.handsIn(ctx); err != nil {
		return err
	}
	n := len(r.intake.Bulletins())
	r.intake.Refuse(errors.New("the disk failed"))
	body, err := r.feedUntilAccept(ctx)
	r.intake.Refuse(nil)
	if err != nil {
		return err
	}
	return r.whileRunning(ctx, func(ctx context.Context) error { return r.await(ctx, n, body) })
}

func (r *inputRun) resumes(ctx context.Context) error {
	before := r.intake.Bulletins()
	if err := r.handsIn(ctx); err != nil {
		return err
	}
	for _, b := range r.intake.Bulletins()[len(before):] {
		if slices.ContainsFunc(before, func(old plugins.Bulletin) bool { return string(old.Body) == string(b.Body) }) {
			return fmt.Errorf("after a restart it handed in %.40q again; store a position with each bulletin", b.Body)
		}
	}
	return nil
}
