package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/health"
	"stationgate/gateway/supervise"
	"stationgate/plugins"
	"stationgate/spool"
)

const (
	openTime       = 30 * time.Second
	inputRetry     = 5 * time.Second
	spoolRetry     = 250 * time.Millisecond
	maxPositionKey = 4 << 10
)

// Input keeps one configured input open, and is its plugins.Intake.
type Input struct {
	*supervise.Task
	Name   string
	Config config.Input
	Tap    *plugins.Tap // outlasts a reload, as its watchers do

	writer    *Writer
	station   plugins.Station
	reporter  *health.Reporter
	positions spool.Scope

	mu     sync.Mutex
	open   plugins.Input // nil while it is down
	counts health.InputStatus
}

// Start starts an input of the config in force. It goes on with the counts of before, which may be nil.
func (w *Writer) Start(name string, reporter *health.Reporter, before *Input) *Input {
	cfg := w.Routes().Config
	in := &Input{Name: name, Config: cfg.Inputs[name], writer: w, station: cfg.Station, reporter: reporter, positions: w.spool.Scope(inputScope + name + "/")}
	if in.Tap = new(plugins.Tap); before != nil {
		in.counts, in.Tap = before.Status(), before.Tap
	}
	in.Task = supervise.Start(func(ctx context.Context) {
		supervise.Repeat(ctx, inputRetry, in.connect, reporter.Failures("down", "it is tried again every few seconds; `stationgate check --live` says more"))
	})
	return in
}

// connect opens the input, and runs it until it breaks.
func (in *Input) connect(ctx context.Context) (worked bool, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	opening, opened := context.WithTimeout(ctx, openTime)
	hung := time.AfterFunc(openTime+time.Second, func() {
		in.reporter.Alarm("down", "it hangs as it opens, and cannot be interrupted", "look for a disk, a share or a port that does not answer")
	})
	source, err := in.Config.Plugin.Open(opening, plugins.Env{Name: in.Name, Station: in.station, Log: in.reporter.Log, Monitor: in.reporter.Monitor(fail), Silence: in.silence, Tap: in.Tap})
	hung.Stop()
	opened()
	if err != nil {
		in.Tap.Note("cannot be opened: " + err.Error())
		return false, err
	}
	in.Tap.Note("opened")
	before := in.Status().Accepted
	in.setOpen(source)
	in.reporter.Clear("down")

	var filling sync.WaitGroup
	if history, ok := source.(plugins.Backfiller); ok {
		filling.Go(func() { in.fillGaps(ctx, history) })
	}
	fail(cmp.Or(source.Run(ctx, in), supervise.ErrStopped))
	in.setOpen(nil)
	in.Tap.Note("closed: " + context.Cause(ctx).Error())
	filling.Wait()
	if err := source.Close(); err != nil {
		in.reporter.Log.Debug("close", "error", err)
	}
	return in.Status().Accepted > before, context.Cause(ctx)
}

func (in *Input) silence() (limit time.Duration, isSet bool) {
	set := in.writer.Routes().Config.Inputs[in.Name].Silence.Std()
	return cmp.Or(set, in.reporter.Silence()), set > 0
}

func (in *Input) setOpen(source plugins.Input) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.open = source
}

// Source returns the plugin's open input, or nil while it is down.
func (in *Input) Source() plugins.Input {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.open
}

func (in *Input) fillGaps(ctx context.Context, history plugins.Backfiller) {
	for {
		err := in.writer.Figures.Ledger.Fill(ctx, in.Name, in.Config.Backfill.Std(), history)
		if err == nil || errors.Is(err, plugins.ErrUnsupported) || !plugins.Sleep(ctx, inputRetry) {
			return
		}
		in.reporter.Log.Debug("backfill starts again", "error", err)
	}
}

// Accept implements plugins.Intake.
func (in *Input) Accept(ctx context.Context, bulletins []plugins.Bulletin, positions []plugins.Position) error {
	batch, slots, err := in.writer.seal(in.Name, bulletins)
	if err != nil {
		return err
	}
	for _, at := range positions {
		if len(at.Key) > maxPositionKey {
			return fmt.Errorf("a position's key of %d bytes is over the limit of %d", len(at.Key), maxPositionKey)
		}
		in.positions.AddTo(batch.State, map[string][]byte{at.Key: at.Value})
	}
	if err := untilStored(ctx, func() error { return in.writer.commitWithSlots(in.Name, batch.Batch, slots) }); err != nil {
		return err
	}
	in.showOutcomes(bulletins, batch.Records)
	in.count(batch.receipt(), slots)
	return nil
}

// untilStored tries a commit until it succeeds, the spool closes or ctx ends.
func untilStored(ctx context.Context, commit func() error) error {
	for {
		err := commit()
		if err == nil {
			return nil
		}
		if errors.Is(err, spool.ErrClosed) || !plugins.Sleep(ctx, spoolRetry) {
			return errors.Join(err, ctx.Err())
		}
	}
}

// count adds a committed batch to the input's counts and rhythm.
func (in *Input) count(receipt Receipt, slots []plugins.Bulletin) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.counts.Accepted += int64(receipt.Accepted)
	in.counts.Repeats += int64(receipt.Repeats)
	in.counts.Held += int64(receipt.Held)
	if in.counts.Stale += int64(receipt.Repeats + receipt.Held); receipt.Accepted > 0 {
		in.counts.Stale = 0
		in.reporter.Arrived(arrivalOf(slots, in.writer.spool.Age()))
	}
}

func arrivalOf(slots []plugins.Bulletin, age time.Duration) health.Arrival {
	a := health.Arrival{Age: age}
	for i := range slots {
		b := &slots[i]
		if i == 0 || b.Interval < a.Interval {
			a.Interval = b.Interval
		}
		if i == 0 || b.Observed.Before(a.From) {
			a.From = b.Observed
		}
		if b.Observed.After(a.To) {
			a.To = b.Observed
		}
	}
	return a
}

// Positions implements plugins.Intake.
func (in *Input) Positions(prefix string, visit func(plugins.Position) error) error {
	return in.positions.Scan(prefix, func(key string, value []byte) error { return visit(plugins.Position{Key: key, Value: value}) })
}

// HasRead tells, for each input of the config, whether the spool has any of its positions.
func (w *Writer) HasRead() map[string]bool {
	inputs, found := map[string]bool{}, errors.New("found")
	for name := range w.Routes().Config.Inputs {
		inputs[name] = errors.Is(w.spool.Scope(inputScope+name+"/").Scan("", func(string, []byte) error { return found }), found)
	}
	return inputs
}

// Status returns the input's state and counts.
func (in *Input) Status() health.InputStatus {
	in.mu.Lock()
	defer in.mu.Unlock()
	status := in.counts
	status.Name, status.Type, status.Up, status.Counters = in.Name, in.Config.Type, in.open != nil, in.reporter.Counters()
	return status
}
