package files

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"

	"stationgate/plugins"
)

type input struct {
	config     *Config
	env        plugins.Env
	newWatcher func() (*fsnotify.Watcher, error)
}

// watch is what the scanner and the reader of one run share.
type watch struct {
	*Config
	env    plugins.Env
	intake plugins.Intake
	filter *filter
	index  *index
	news   *news
	first  firstStart                // once the run has started, only the scanner uses it
	cutoff atomic.Pointer[time.Time] // files last changed before this were old at the first start
	home   atomic.Uint64             // the folder's inode, which tells a share from the bare mount point beneath it
}

func (in *input) Run(ctx context.Context, intake plugins.Intake) error {
	gate := &gate{intake: intake}
	defer gate.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	w := &watch{Config: in.config, env: in.env, intake: gate, filter: newFilter(in.config), index: newIndex(), news: newNews()}
	homes, err := w.load(ctx)
	if err != nil {
		return fmt.Errorf("load the positions of %s: %w", w.Dir, err)
	}
	var workers sync.WaitGroup
	failed := make(chan error, 1)
	workers.Go(func() { newScanner(w, homes).run(ctx, in.newWatcher) })
	workers.Go(func() { failed <- newReader(w).run(ctx) })
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	if ctx.Err() != nil {
		err = nil
	}
	cancel()

	// Nothing interrupts a call into a hung share. Such a worker is left behind the closed gate, and ends when the call does.
	ended := make(chan struct{})
	go func() { workers.Wait(); close(ended) }()
	select {
	case <-ended:
	case <-time.After(time.Second):
	}
	return err
}

func (*input) Close() error { return nil }

// gate keeps a worker that outlives Run away from the intake.
type gate struct {
	mu     sync.RWMutex
	intake plugins.Intake
}

func (g *gate) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.intake = nil
}

func (g *gate) pass(call func() error) error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.intake == nil {
		return context.Canceled
	}
	return call()
}

func (g *gate) Accept(ctx context.Context, bulletins []plugins.Bulletin, positions []plugins.Position) error {
	return g.pass(func() error { return g.intake.Accept(ctx, bulletins, positions) })
}

func (g *gate) Positions(prefix string, visit func(plugins.Position) error) error {
	return g.pass(func() error { return g.intake.Positions(prefix, visit) })
}
