package plugintest

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"stationgate/plugins"
)

// Intake is a plugins.Intake in memory. Its zero value is ready. Run a second input on the same
// Intake to see what happens after a restart.
type Intake struct {
	mu        sync.Mutex
	bulletins []plugins.Bulletin
	positions map[string][]byte
	refusal   error
	full      bool
	calls     int
	changed   sync.Cond
}

// Accept implements plugins.Intake.
func (in *Intake) Accept(ctx context.Context, bulletins []plugins.Bulletin, positions []plugins.Position) error {
	in.change(func() { in.calls++ })
	if err := in.await(ctx, func() bool { return !in.full }); err != nil {
		return err
	}
	var err error
	in.change(func() {
		if err = in.refusal; err == nil {
			in.store(bulletins, positions)
		}
	})
	return err
}

func (in *Intake) store(bulletins []plugins.Bulletin, positions []plugins.Position) {
	for _, b := range bulletins {
		b.Body, b.Aux = bytes.Clone(b.Body), slices.Clone(b.Aux)
		in.bulletins = append(in.bulletins, b)
	}
	if in.positions == nil {
		in.positions = map[string][]byte{}
	}
	for _, p := range positions {
		if p.Value == nil {
			delete(in.positions, p.Key)
		} else {
			in.positions[p.Key] = bytes.Clone(p.Value)
		}
	}
}

// Positions implements plugins.Intake.
func (in *Intake) Positions(prefix string, visit func(plugins.Position) error) error {
	in.mu.Lock()
	stored := maps.Clone(in.positions)
	in.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		if err := visit(plugins.Position{Key: key, Value: bytes.Clone(stored[key])}); err != nil {
			return err
		}
	}
	return nil
}

// Refuse makes Accept fail with err, until it is called with nil.
func (in *Intake) Refuse(err error) { in.change(func() { in.refusal = err }) }

// SetFull makes Accept wait, as it does while the spool is full.
func (in *Intake) SetFull(full bool) { in.change(func() { in.full = full }) }

// Bulletins returns all that was accepted, in order.
func (in *Intake) Bulletins() []plugins.Bulletin {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.bulletins)
}

// Wait returns all that was accepted, once that is at least n bulletins or ctx has ended.
func (in *Intake) Wait(ctx context.Context, n int) ([]plugins.Bulletin, error) {
	err := in.await(ctx, func() bool { return len(in.bulletins) >= n })
	got := in.Bulletins()
	if err != nil {
		return got, fmt.Errorf("%d of %d bulletins came: %w", len(got), n, err)
	}
	return got, nil
}

// WaitForCalls returns once Accept has been called n times, whatever came of the calls.
func (in *Intake) WaitForCalls(ctx context.Context, n int) error {
	return in.await(ctx, func() bool { return in.calls >= n })
}

func (in *Intake) change(do func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	do()
	in.changed.Broadcast()
}

func (in *Intake) await(ctx context.Context, ready func() bool) error {
	defer context.AfterFunc(ctx, func() { in.change(func() {}) })()
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.changed.L == nil {
		in.changed.L = &in.mu
	}
	for !ready() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		in.changed.Wait()
	}
	return nil
}
