package serial

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

// longestStutter is the longest pause within a frame that is still arriving. USB adapters and device
// servers pass bytes on in bursts.
const longestStutter = 250 * time.Millisecond

// listener is an open line that is only read.
type listener struct {
	config *Config
	env    plugins.Env
	port   port
	framer *framer
	queue  *queue
	watch  *watch

	owner *owner     // nil without a dialect
	first *firstLine // nil unless it is in doubt

	memory     memory
	remembered time.Time // when it was last queued
	sampled    bool      // it has had a new sample since
	crashed    bool      // the last opening was never closed

	opened  time.Time
	wrote   atomic.Bool  // a request was written since bytes last came
	clearAt atomic.Int64 // the time since opened at which the device will have stopped sending
	closing sync.Once
}

// Run reads until ctx ends or the line breaks, and returns once what it read is accepted.
func (l *listener) Run(ctx context.Context, intake plugins.Intake) error {
	return l.run(ctx, intake, func(context.Context) error { return nil })
}

// run is Run with a companion, whose error ends it too.
func (l *listener) run(ctx context.Context, intake plugins.Intake, companion func(context.Context) error) error {
	if err := l.recall(intake); err != nil {
		return fmt.Errorf("reading where the line stopped: %w", err)
	}
	open, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// A read knows nothing of contexts, but closing wakes it. Closing at once also frees the name
	// of an unplugged adapter while the queue may still be waiting for the disk.
	context.AfterFunc(open, func() { _ = l.Close() })

	var group sync.WaitGroup
	group.Go(func() {
		defer close(l.queue.ready)
		stop(l.read(open))
	})
	group.Go(func() {
		if err := companion(open); err != nil {
			stop(err)
		}
	})
	lost := l.queue.run(ctx, intake, stop)
	group.Wait()
	if lost != nil || ctx.Err() != nil {
		return lost
	}
	return context.Cause(open)
}

// Close closes the port.
func (l *listener) Close() (err error) {
	l.closing.Do(func() { err = l.port.Close() })
	return err
}

// Command refuses: this line is never written to.
func (l *listener) Command(context.Context, string) ([]byte, error) {
	return nil, fmt.Errorf("the input only listens, until it is given a dialect: %w", plugins.ErrUnsupported)
}

func (l *listener) read(ctx context.Context) error {
	var (
		buffer   = make([]byte, 32<<10)
		now      = time.Now()
		f        = l.framer
		fed      bool
		headless bool // the next piece began before the opening
		doubtful bool // its start may be missing
		afterNUL bool // a NUL came just before it
		nulRun   int  // how many frames in a row came after one
	)
	turnaround := l.config.transmission(4) // for the line end that follows a frame
	f.restarted = l.restarted
	f.emit = func(p bulletin.Piece) {
		if headless && p.Class == bulletin.Frame {
			p.Class = bulletin.Noise
		}
		// The cutter passes over a NUL before a line, but it may stand for the line's damaged first byte.
		if p.Class == bulletin.Frame {
			if nulRun++; !afterNUL {
				nulRun = 0
			}
			doubtful = doubtful || afterNUL && nulRun <= longestNULRun && l.config.unmarked()
		}
		if doubtful && p.Class == bulletin.Frame {
			l.releaseFirst(ctx, p.Bulletin.Body)
			if l.first = (&firstLine{cloned(p.Bulletin), now}); len(l.memory.Samples) > 0 {
				l.releaseFirst(ctx, nil)
			}
		} else {
			l.take(ctx, &p, now)
		}
		headless, doubtful, afterNUL = false, false, p.Class == bulletin.Filler && p.Raw[len(p.Raw)-1] == 0
	}
	defer func() {
		f.close(time.Now())
		l.releaseFirst(ctx, nil)
		l.remember(now, false)
	}()

	for {
		l.remember(now, true)
		l.queue.wake()
		deadline := l.watch.deadline(f.midFrame())
		if f.midFrame() && f.flushAt.Before(deadline) {
			deadline = f.flushAt
		}
		if l.first != nil && l.first.due().Before(deadline) {
			deadline = l.first.due()
		}
		if err := l.port.SetReadDeadline(deadline); err != nil {
			return l.broken(err)
		}
		n, err := l.port.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			// The deadline may have passed while this process was held up, with bytes waiting.
			_ = l.port.SetReadDeadline(time.Now().Add(time.Millisecond))
			n, err = l.port.Read(buffer)
		}
		now = time.Now()
		switch {
		case n > 0:
			if !fed {
				fed, headless, doubtful = true, l.joinedLate(now), l.mayHaveJoinedLate(now)
			}
			l.busyFor(now, turnaround)
			if f.feed(buffer[:n], now, l.wrote.Swap(false)); f.midFrame() {
				l.busyFor(now, longestStutter)
			}
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return l.broken(err)
		case !now.Before(f.flushAt):
			f.idle(now)
		}
		if l.first != nil && !now.Before(l.first.due()) {
			l.releaseFirst(ctx, nil)
		}
		if err := l.watch.check(now, f.midFrame()); err != nil {
			return err
		}
	}
}

func (l *listener) busyFor(now time.Time, d time.Duration) {
	l.clearAt.Store(int64(now.Sub(l.opened) + d))
}

// busy returns how much longer the device may be sending.
func (l *listener) busy() time.Duration {
	return time.Duration(l.clearAt.Load()) - time.Since(l.opened)
}

func (l *listener) broken(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s hung up: it was unplugged, or its other end has closed", l.config.Device)
	}
	return fmt.Errorf("reading %s: %w", l.config.Device, err)
}

func (l *listener) take(ctx context.Context, p *bulletin.Piece, now time.Time) {
	body := p.Bulletin.Body
	switch {
	case p.Class == bulletin.Filler:
	case p.Class == bulletin.Frame:
		l.releaseFirst(ctx, body)
		p.Bulletin = cloned(p.Bulletin)
		l.takeFrame(ctx, &p.Bulletin, now)
	case l.owner != nil && l.owner.hearText(body, p.Class == bulletin.Noise):
		l.watch.reply(body)
	default:
		l.env.Count(plugins.CountNoise, len(body))
		l.watch.noise(body)
	}
}

// cloned returns a bulletin that outlasts the cutter's buffer.
func cloned(b plugins.Bulletin) plugins.Bulletin {
	b.Body, b.Aux = bytes.Clone(b.Body), slices.Clone(b.Aux)
	return b
}

func (l *listener) takeFrame(ctx context.Context, b *plugins.Bulletin, now time.Time) {
	if b.Fault == "" && l.garbled(b.Body) {
		b.Fault = "a byte arrived with a parity or framing error"
	}
	if b.Fault == "" {
		l.sample(b.Body)
	}
	if l.owner != nil {
		b.Backfill = l.owner.isHistory(b, now)
		// Once it is queued, so that whoever asked for it can wait for its acceptance.
		defer l.owner.hearFrame(b, now)
	}
	l.queue.add(ctx, *b)
	l.watch.bulletin(b, now)
}

// garbled reports whether a frame of a text format holds the NUL that stands for a damaged byte.
// Devices have their own NULs too, so this is assumed only where parity was asked for.
func (l *listener) garbled(body []byte) bool {
	if !l.config.hasParity() || bytes.IndexByte(body, 0) < 0 {
		return false
	}
	format := strings.ToLower(l.config.Format)
	return format == "cma" || format == "toa5" || format == "lines" || format == "gts" && !bytes.Contains(body, []byte("BUFR"))
}
