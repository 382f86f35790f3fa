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
	env       plugins.Env
	intake    plugins.Intake
	filter    *filter
	index     *index
	mailbox   *mailbox
	first     firstStart                // once the run has started, only the scanner uses it
	cutoff    atomic.Pointer[time.Time] // files last changed before this were old at the first start
	rootInode atomic.Uint64             // The folder's inode tells a mounted share from its empty mount point.
}

func newWatch(config *Config, env plugins.Env, intake plugins.Intake) *watch {
	return &watch{Config: config, env: env, intake: intake, filter: newFilter(config), index: newIndex(), mailbox: newMailbox()}
}

func (in *input) Run(ctx context.Context, intake plugins.Intake) error {
	gate := &gate{intake: intake}
	defer gate.closed.Lock()
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	w := newWatch(in.config, in.env, gate)
	rootInodes, err := w.load(ctx)
	if err != nil {
		return fmt.Errorf("load the positions of %s: %w", w.Dir, err)
	}
	var workers sync.WaitGroup
	workers.Go(func() { newScanner(w, rootInodes).run(running, in.newWatcher) })
	workers.Go(func() { stop(newReader(w).run(running)) })
	<-running.Done()

	// Nothing interrupts a call into a hung share. Such a worker is left behind, and ends when the call does.
	ended := make(chan struct{})
	go func() { workers.Wait(); close(ended) }()
	select {
	case <-ended:
	case <-time.After(time.Second):
	}
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

func (*input) Close() error { return nil }

// gate keeps a worker that outlives Run away from the intake.
type gate struct {
	closed sync.RWMutex // Run locks it for good as it returns.
	intake plugins.Intake
}

func (g *gate) pass(call func() error) error {
	if !g.closed.TryRLock() {
		return context.Canceled
	}
	defer g.closed.RUnlock()
	return call()
}

func (g *gate) Accept(ctx context.Context, bulletins []plugins.Bulletin, positions []plugins.Position) error {
	return g.pass(func() error { return g.intake.Accept(ctx, bulletins, positions) })
}

func (g *gate) Positions(prefix string, visit func(plugins.Position) error) error {
	return g.pass(func() error { return g.intake.Positions(prefix, visit) })
}
