package serial

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"stationgate/plugins"
)

const (
	// quietCheck is how often a wait looks whether the device has stopped sending.
	quietCheck = 5 * time.Millisecond
	// longestFrame bounds the wait for a device that keeps sending: it lasts as long as this many bytes take.
	longestFrame = 12 << 10
	// longestReply bounds what is kept of a reply.
	longestReply = 64 << 10
	// lateHistory is how long after a request for history, or its last frame, a frame of its range still
	// counts as history. It is well under a minute, so that live frames are not taken for history when a
	// range reaches into the future.
	lateHistory = 20 * time.Second
	// recentRequests is how many earlier requests for history are kept meanwhile.
	recentRequests = 16
)

// An exchange is one request and the answer so far. While it is under way, driver.mu guards it.
type exchange struct {
	request
	progress chan struct{}
	written  bool

	reply     []byte
	count     int              // how many frames have come
	newest    plugins.Bulletin // the last of them
	lastFrame time.Time        // when that came
	echoed    bool             // the request itself has come back
	complete  bool
	refused   bool
}

// ask writes a request once, and collects its answer until that is complete, the device has paused
// for the timeout, or limit has passed. An error means that the answer could not be waited for.
func (d *driver) ask(ctx context.Context, r request, limit time.Duration) (*exchange, error) {
	x := &exchange{request: r, progress: make(chan struct{}, 1)}
	// On a two-wire line, writing into a frame would destroy both.
	d.awaitQuiet(ctx, nil)
	if ctx.Err() != nil {
		return x, fmt.Errorf("nothing was written: %w", context.Cause(ctx))
	}
	d.setExchange(x)
	defer d.setExchange(nil)

	timeout := d.config.ReplyTimeout.Std() + d.config.Transmission(len(r.line))
	if err := d.write(r.line, timeout); err != nil {
		return x, err
	}
	x.written = true
	end := time.Now().Add(max(limit, timeout))
	for {
		wait := timeout
		if d.hasBegun(x) {
			wait = answerPause + d.config.Transmission(2)
		}
		select {
		case <-ctx.Done():
			if d.isComplete(x) || d.hasBegun(x) {
				return x, nil
			}
			return x, fmt.Errorf("waiting for the reply: %w", context.Cause(ctx))
		case <-x.progress:
		case <-time.After(wait):
			// At 1200 baud one frame takes longer than the timeout.
			if !d.awaitQuiet(ctx, x.progress) {
				return x, nil
			}
		}
		if complete := d.isComplete(x); complete || time.Now().After(end) {
			d.historyOverdue = d.historyOverdue || !complete && x.history()
			return x, nil
		}
	}
}

func (d *driver) isComplete(x *exchange) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return x.complete
}

// hasBegun reports whether an answer that ends at a pause has begun. Text may come before a poll's bulletin.
func (d *driver) hasBegun(x *exchange) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return x.untilPause && !x.history() && (x.count > 0 || x.byOperator && len(x.reply) > 0)
}

func (d *driver) setExchange(x *exchange) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.exchange = x; x != nil && x.history() {
		// An operator's range may reach the future, and must not go on claiming live frames.
		d.asked = slices.DeleteFunc(d.asked, func(r request) bool { return r.byOperator || !d.expectsHistory(time.Now()) })
		d.asked, d.historyHeard = append(d.asked[max(0, len(d.asked)-recentRequests):], x.request), time.Now()
	}
}

func (d *driver) expectsHistory(now time.Time) bool {
	return now.Sub(d.historyHeard) < lateHistory+d.config.ReplyTimeout.Std()
}

func (d *driver) write(line string, timeout time.Duration) error {
	d.wrote.Store(true)
	err := d.port.SetWriteDeadline(time.Now().Add(timeout))
	if err == nil {
		_, err = io.WriteString(d.port, line+d.config.LineEnd)
	}
	if err != nil {
		d.failure = fmt.Errorf("writing to %s: %w", d.config.Device, err)
	}
	return d.failure
}

// awaitQuiet waits until the device stops sending. It returns true early if progress is signalled.
func (d *driver) awaitQuiet(ctx context.Context, progress <-chan struct{}) bool {
	end := time.Now().Add(min(d.config.Transmission(longestFrame), 15*time.Second))
	for {
		busy := d.busy()
		select {
		case <-progress:
			return true
		default:
		}
		if busy <= 0 || time.Now().After(end) || !plugins.Sleep(ctx, min(busy, quietCheck)) {
			return false
		}
	}
}

// isHistory reports whether a frame answers a recent request for history. It runs in the reader, as
// do hearFrame and hearText.
func (d *driver) isHistory(b *plugins.Bulletin, now time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.expectsHistory(now) && slices.ContainsFunc(d.asked, func(r request) bool { return r.answeredBy(b) }) {
		d.historyHeard = now
		return true
	}
	if b.Interval > 0 {
		d.frameSize = max(d.frameSize, len(b.Body))
		if now.Sub(d.lastPush) > 45*time.Second {
			d.lastPush = now.Add(-d.config.Transmission(len(b.Body)))
		}
	}
	return false
}

// hearFrame adds a frame to the exchange under way, if it answers that request.
func (d *driver) hearFrame(b *plugins.Bulletin, now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if x := d.exchange; x != nil && !x.complete && x.answeredBy(b) {
		x.count, x.newest, x.lastFrame = x.count+1, *b, now
		x.complete = !x.history() && !x.untilPause || x.history() && !b.Observed.Before(x.to)
		x.add(b.Body)
	}
}

// hearText adds a line that is no frame to the reply under way. It reports false if no reply was expected.
func (d *driver) hearText(line []byte, noisy bool) bool {
	if noisy {
		// A two-wire line can add a stray byte as it changes direction, and replies can be in Chinese.
		start := bytes.IndexByte(line, '<')
		if start < 0 || !bytes.HasSuffix(line, []byte(">")) || !isOneLine(string(line[start:])) {
			return false
		}
		line = line[start:]
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	x := d.exchange
	if x == nil || x.complete {
		return false
	}
	if text := strings.TrimSpace(string(line)); x.canBeReply(text) {
		if d.config.Dialect != "" {
			x.complete, x.refused = x.classify(text)
		}
		x.add(line)
	}
	return true
}

func (x *exchange) add(line []byte) {
	if len(x.reply) > 0 && len(x.reply) < longestReply {
		x.reply = append(x.reply, '\n')
	}
	x.reply = append(x.reply, line[:min(len(line), longestReply-len(x.reply))]...)
	plugins.Wake(x.progress)
}
