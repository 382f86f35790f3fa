package serial

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
	"stationgate/plugins/line"
)

// longestBurstGap is the longest pause within a frame that is still arriving. USB adapters and device
// servers pass bytes on in bursts.
const longestBurstGap = 250 * time.Millisecond

// A listener reads an open line. By itself it never writes.
type listener struct {
	config *Config
	env    plugins.Env
	port   line.Port
	framer *framer
	queue  *queue
	watch  *watch

	driver *driver    // nil if the input only listens
	first  *firstLine // a line that waits to be compared with the next, or nil

	// These say what came before the next piece.
	headless bool // it began before the port was opened
	doubtful bool // its start may be missing
	afterNUL bool // a NUL came just before it
	nulRun   int  // how many frames in a row came after a NUL

	state   savedState
	savedAt time.Time // when it was last queued
	sampled bool      // it has had a new sample since then
	crashed bool      // the last opening was never closed

	opened  time.Time
	wrote   atomic.Bool  // a request was written since bytes last came
	clearAt atomic.Int64 // the time since opened at which the device will have stopped sending
	closing sync.Once
}

// Run reads, and with a driver polls, until ctx ends or the line breaks. It returns once all that
// it read is accepted.
func (l *listener) Run(ctx context.Context, intake plugins.Intake) error {
	if err := l.loadState(intake); err != nil {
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
	if l.driver != nil {
		group.Go(func() { stop(l.driver.drive(open)) })
	}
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
	return nil, fmt.Errorf("the input only listens, until it is given a dialect or requests: %w", plugins.ErrUnsupported)
}

func (l *listener) read(ctx context.Context) error {
	buffer, now, f, fed := make([]byte, 32<<10), time.Now(), l.framer, false
	turnaround := l.config.Transmission(4) // for the line end that follows a frame
	f.restarted = l.restarted
	f.emit = func(p bulletin.Piece) { l.take(ctx, p, now) }
	defer func() {
		f.close(time.Now())
		l.releaseFirst(ctx, nil)
		l.saveState(now, false)
	}()

	for {
		l.saveState(now, true)
		plugins.Wake(l.queue.ready)
		deadline := l.watch.deadline(f.midFrame())
		if f.midFrame() && f.flushAt.Before(deadline) {
			deadline = f.flushAt
		}
		if l.first != nil && l.first.due().Before(deadline) {
			deadline = l.first.due()
		}
		if err := l.port.SetReadDeadline(deadline); err != nil {
			return l.config.Broken(err)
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
			asked := l.wrote.Swap(false)
			// What ends a long silence just after a request is the start of its answer.
			if fed = fed || asked && len(l.config.Requests) > 0; !fed {
				fed, l.headless, l.doubtful = true, l.joinedLate(now), l.mayHaveJoinedLate(now)
			}
			l.busyFor(now, turnaround)
			l.watch.arrived(buffer[:n])
			if f.feed(buffer[:n], now, asked); f.midFrame() {
				l.busyFor(now, longestBurstGap)
			}
			l.watch.judge(f)
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return l.config.Broken(err)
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

// take handles one piece that the framer has cut.
func (l *listener) take(ctx context.Context, p bulletin.Piece, now time.Time) {
	switch b := p.Bulletin; {
	case p.Class == bulletin.Filler:
	case p.Class == bulletin.Frame && l.driver != nil && l.driver.isEcho(b.Body):
	case p.Class == bulletin.Frame && !l.headless:
		b.Body = bytes.Clone(b.Body) // The cutter reuses its buffer.
		l.releaseFirst(ctx, b.Body)
		// The cutter passes over a NUL before a line, but it may stand for the line's damaged first byte.
		if l.nulRun++; !l.afterNUL {
			l.nulRun = 0
		}
		if !l.doubtful && (!l.afterNUL || l.nulRun > longestNULRun || !l.config.unmarked()) {
			l.takeFrame(ctx, &b, now)
		} else if l.first = (&firstLine{b, now}); len(l.state.Samples) > 0 {
			l.releaseFirst(ctx, nil)
		}
	case l.driver != nil && l.driver.hearText(b.Body, p.Class != bulletin.Text):
		l.watch.reply(b.Body)
	default:
		l.env.Count(plugins.CountNoise, len(b.Body))
		l.watch.noise(b.Body)
	}
	l.headless, l.doubtful, l.afterNUL = false, false, p.Class == bulletin.Filler && p.Raw[len(p.Raw)-1] == 0
}

func (l *listener) takeFrame(ctx context.Context, b *plugins.Bulletin, now time.Time) {
	if b.Fault == "" && l.garbled(b.Body) {
		b.Fault = "a byte arrived with a parity or framing error"
	}
	if b.Fault == "" {
		l.sample(b.Body)
	}
	if l.driver != nil {
		b.Backfill = l.driver.isHistory(b, now)
		// The driver hears of it only once it is queued, so that Backfill can wait until it is accepted.
		defer l.driver.hearFrame(b, now)
	}
	l.queue.add(ctx, *b)
	l.watch.bulletin(b, now)
}

// garbled reports whether a frame of a text format holds the NUL that stands for a damaged byte.
// Devices have their own NULs too, so this is assumed only where parity was asked for.
func (l *listener) garbled(body []byte) bool {
	if !l.config.HasParity() || bytes.IndexByte(body, 0) < 0 {
		return false
	}
	format := strings.ToLower(l.config.Format)
	return format == "cma" || format == "toa5" || format == "lines" || format == "wxt" || format == "nmea" || format == "gts" && !bytes.Contains(body, []byte("BUFR"))
}
