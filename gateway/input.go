package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"stationgate/gateway/config"
	"stationgate/plugins"
	"stationgate/spool"
)

const (
	inputOpenTime = 30 * time.Second
	inputRetry    = 5 * time.Second
	spoolRetry    = 250 * time.Millisecond
	maxPosition   = 4 << 10 // of its key
)

// input keeps one configured input open, and is its intake.
type input struct {
	gateway   *Gateway
	name      string
	config    config.Input
	station   plugins.Station
	reporter  *reporter
	positions scope
	task      *task

	mu     sync.Mutex
	open   plugins.Input // nil while it is down
	counts InputStatus
}

func (g *Gateway) startInput(name string, cfg *config.Config, counts InputStatus) *input {
	in := &input{
		gateway: g, name: name, config: cfg.Inputs[name], station: cfg.Station, counts: counts,
		reporter: g.alarms.of("input " + name), positions: scope{g.spool, inputScope(name)},
	}
	in.task = start(func(ctx context.Context) {
		supervise(ctx, in.reporter, "down", "it is tried again every few seconds; `stationgate check --live` says more", inputRetry, in.connect)
	})
	return in
}

// connect opens the input, and runs it until it breaks.
func (in *input) connect(ctx context.Context) (worked bool, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	opening, opened := context.WithTimeout(ctx, inputOpenTime)
	source, err := in.config.Plugin.Open(opening, plugins.Env{
		Name: in.name, Station: in.station, Log: in.reporter.log, Monitor: monitor{in.reporter, fail},
	})
	opened()
	if err != nil {
		return false, err
	}
	before := in.setOpen(source)
	in.reporter.Clear("down")

	var filling sync.WaitGroup
	if history, ok := source.(plugins.Backfiller); ok {
		filling.Go(func() { in.fillGaps(ctx, history) })
	}
	err = source.Run(ctx, in)
	fail(cmp.Or(err, errStopped))
	after := in.setOpen(nil)
	filling.Wait()
	if err := source.Close(); err != nil {
		in.reporter.log.Debug("close", "error", err)
	}
	return after > before, context.Cause(ctx)
}

// setOpen returns how many bulletins have been accepted so far.
func (in *input) setOpen(source plugins.Input) int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.open = source
	return in.counts.Accepted
}

func (in *input) fillGaps(ctx context.Context, history plugins.Backfiller) {
	for {
		err := in.gateway.ledger.Fill(ctx, in.name, in.config.Backfill.Std(), history)
		if err == nil || errors.Is(err, plugins.ErrUnsupported) || !sleep(ctx, inputRetry) {
			return
		}
		in.reporter.log.Debug("backfill starts again", "error", err)
	}
}

// Accept implements plugins.Intake.
func (in *input) Accept(ctx context.Context, bulletins []plugins.Bulletin, positions []plugins.Position) error {
	p := newParcel()
	defer p.recycle()
	if err := p.seal(in.gateway.plan.Load(), in.gateway.spool, in.name, bulletins); err != nil {
		return err
	}
	for _, at := range positions {
		if len(at.Key) > maxPosition {
			return fmt.Errorf("a position's key of %d bytes is over the limit of %d", len(at.Key), maxPosition)
		}
		p.State[in.positions.prefix+at.Key] = at.Value
	}
	for {
		err := in.gateway.commitWithSlots(in.name, p)
		if err == nil {
			break
		}
		if errors.Is(err, spool.ErrClosed) || !sleep(ctx, spoolRetry) {
			return errors.Join(err, ctx.Err())
		}
	}

	receipt := p.receipt()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.counts.Accepted += int64(receipt.Accepted)
	in.counts.Repeats += int64(receipt.Repeats)
	in.counts.Held += int64(receipt.Held)
	if len(bulletins) > 0 {
		in.counts.Last = time.Now()
	}
	return nil
}

// Positions implements plugins.Intake.
func (in *input) Positions(prefix string, visit func(plugins.Position) error) error {
	return in.positions.Scan(prefix, func(key string, value []byte) error { return visit(plugins.Position{Key: key, Value: value}) })
}

func (in *input) status() InputStatus {
	in.mu.Lock()
	defer in.mu.Unlock()
	status := in.counts
	status.Name, status.Type, status.Up, status.Counters = in.name, in.config.Type, in.open != nil, in.reporter.counts()
	return status
}
