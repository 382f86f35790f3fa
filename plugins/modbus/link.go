package modbus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/line"
)

const (
	// leastGap is the shortest silence before an RTU request. A USB adapter keeps bytes back for 16 ms.
	leastGap = 20 * time.Millisecond
	// longestFrame is the size of the largest Modbus frame.
	longestFrame = 260
)

// brokenError says that the line must be opened again. Any other error is one unit's.
type brokenError struct{ error }

func (e brokenError) Unwrap() error { return e.error }

// errHungUp is no brokenError, since many servers close a connection that is idle between polls.
var errHungUp = errors.New("the server closed the connection")

// A link carries requests and their answers on a line. Close may be called from any goroutine.
type link struct {
	config *Config
	env    plugins.Env

	mu     sync.Mutex // guards changes to port
	port   line.Port  // nil after a server has hung up
	closed bool
}

// Close closes the port for good, which wakes a read.
func (l *link) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	wasOpen := !l.closed && l.port != nil
	if l.closed = true; !wasOpen {
		return nil
	}
	return l.port.Close()
}

// replacePort closes the port, if there is one, and puts another in its place.
func (l *link) replacePort(port line.Port) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.port != nil {
		_ = l.port.Close()
	}
	if l.port = port; l.closed && port != nil {
		_ = port.Close()
	}
}

func (l *link) fail(ctx context.Context, err error) error {
	if ctx.Err() != nil || !l.config.isRemote() {
		return brokenError{l.config.Broken(err)}
	}
	l.replacePort(nil)
	return errHungUp
}

// listen reads until a time, or until find returns an answer among the latest bytes. It returns how many
// bytes came that are neither the answer nor a copy of echo, and counts them as noise.
func (l *link) listen(ctx context.Context, until time.Time, echo []byte, find func([]byte) []byte) (answer []byte, stray int, err error) {
	buffer, kept := make([]byte, 4*longestFrame), 0
	for last := false; answer == nil && err == nil && !last; {
		deadline := until
		if last = !time.Now().Before(until); last {
			deadline = time.Now().Add(time.Millisecond) // Bytes may have come while this process was held up.
		}
		n := 0
		if err = l.port.SetReadDeadline(deadline); err == nil {
			n, err = l.port.Read(buffer[kept:])
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = nil
		}
		if stray, kept = stray+n, kept+n; find != nil {
			answer = bytes.Clone(find(buffer[:kept]))
		}
		if len(echo) > 0 && bytes.Contains(buffer[:kept], echo) {
			stray, echo = stray-len(echo), nil
		}
		kept = copy(buffer, buffer[max(kept-longestFrame, 0):kept])
	}
	if stray = max(stray-len(answer), 0); stray > 0 {
		l.env.Count(plugins.CountNoise, stray)
		if l.env.Tap.Watched() {
			l.env.Tap.Note(fmt.Sprintf("noise: %d B that are no part of an answer", stray))
		}
	}
	if err != nil && answer == nil {
		return nil, stray, l.fail(ctx, err)
	}
	return answer, stray, nil
}

// idle waits until a time. It reads meanwhile, so that an unplugged adapter is noticed and closed at once.
func (l *link) idle(ctx context.Context, until time.Time) error {
	if l.port != nil {
		if _, _, err := l.listen(ctx, until, nil, nil); !errors.Is(err, errHungUp) {
			return err
		}
	}
	plugins.Sleep(ctx, time.Until(until))
	return ctx.Err()
}

// awaitGap waits for the silence that must come before an RTU frame, but no longer than for a reply.
func (l *link) awaitGap(ctx context.Context) error {
	gap, end := max(l.config.Transmission(4), leastGap), time.Now().Add(l.config.replyTimeout())
	for {
		if _, stray, err := l.listen(ctx, time.Now().Add(gap), nil, nil); stray == 0 || err != nil || time.Now().After(end) {
			return err
		}
	}
}

// ask writes a request once, and returns the first answer that find sees within the timeout.
func (l *link) ask(ctx context.Context, request []byte, timeout time.Duration, find func([]byte) []byte) ([]byte, error) {
	if l.port == nil {
		port, err := l.config.OpenPort(ctx, l.env)
		if err != nil {
			return nil, brokenError{err}
		}
		l.replacePort(port)
	}
	if l.config.isRTU() {
		if err := l.awaitGap(ctx); err != nil {
			return nil, err
		}
	}
	deadline := time.Now().Add(timeout)
	err := l.port.SetWriteDeadline(deadline)
	if err == nil {
		_, err = l.port.Write(request)
	}
	if err != nil {
		return nil, l.fail(ctx, err)
	}
	switch answer, stray, err := l.listen(ctx, deadline, request, find); {
	case err != nil || answer != nil:
		return answer, err
	case stray > 0:
		return nil, fmt.Errorf("%d bytes came, which are no answer", stray)
	}
	return nil, fmt.Errorf("nothing came within %v", l.config.replyTimeout())
}
