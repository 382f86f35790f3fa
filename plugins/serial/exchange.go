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
	// glance is how often a wait looks whether the device has stopped sending.
	glance = 5 * time.Millisecond
	// longestFrame is the most that is waited for, beyond the timeout, while bytes keep coming.
	longestFrame = 12 << 10
	// longestReply bounds what is kept of a reply.
	longestReply = 64 << 10
	// historyLingers is how long after a request, or its last frame, a frame of its range still counts
	// as history. It is well under a minute, so a range that reaches the future claims no live ones.
	historyLingers = 20 * time.Second
	// recentRequests is how many earlier requests for history are remembered meanwhile.
	recentRequests = 16
)

// exchange is one request and what has come of it. Until it is over it is under owner.mu.
type exchange struct {
	request
	progress chan struct{}
	written  bool

	reply     []byte
	count     int              // of frames
	newest    plugins.Bulletin // the last of them
	lastFrame time.Time        // when that came
	complete  bool
	refused   bool
}

// ask writes a request once, and collects its answer until that is complete, the device has paused
// for the timeout, or limit has passed. An error means that the answer could not be waited for.
func (o *owner) ask(ctx context.Context, r request, limit time.Duration) (*exchange, error) {
	x := &exchange{request: r, progress: make(chan struct{}, 1)}
	// On a two-wire line, writing into a frame would destroy both.
	o.awaitQuiet(ctx, nil)
	if ctx.Err() != nil {
		return x, fmt.Errorf("nothing was written: %w", context.Cause(ctx))
	}
	o.setExchange(x)
	defer o.setExchange(nil)

	patience := o.config.ReplyTimeout.Std() + o.config.transmission(len(r.line))
	if err := o.write(r.line, patience); err != nil {
		return x, err
	}
	x.written = true
	end := time.Now().Add(max(limit, patience))
	for {
		select {
		case <-ctx.Done():
			if o.isComplete(x) {
				return x, nil
			}
			return x, fmt.Errorf("waiting for the reply: %w", context.Cause(ctx))
		case <-x.progress:
		case <-time.After(patience):
			// At 1200 baud one frame takes longer than the timeout.
			if !o.awaitQuiet(ctx, x.progress) {
				return x, nil
			}
		}
		if complete := o.isComplete(x); complete || time.Now().After(end) {
			o.overran = o.overran || !complete && x.history()
			return x, nil
		}
	}
}

func (o *owner) isComplete(x *exchange) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return x.complete
}

func (o *owner) setExchange(x *exchange) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.exchange = x; x != nil && x.history() {
		// An operator's range may reach the future, and must not go on claiming live frames.
		o.asked = slices.DeleteFunc(o.asked, func(r request) bool { return r.byHand || !o.expectsHistory(time.Now()) })
		o.asked, o.historyHeard = append(o.asked[max(0, len(o.asked)-recentRequests):], x.request), time.Now()
	}
}

func (o *owner) expectsHistory(now time.Time) bool {
	return now.Sub(o.historyHeard) < historyLingers+o.config.ReplyTimeout.Std()
}

func (o *owner) write(line string, patience time.Duration) error {
	o.wrote.Store(true)
	err := o.port.SetWriteDeadline(time.Now().Add(patience))
	if err == nil {
		_, err = io.WriteString(o.port, line+"\r\n")
	}
	if err != nil {
		o.failure = fmt.Errorf("writing to %s: %w", o.config.Device, err)
	}
	return o.failure
}

// awaitQuiet waits until the device stops sending, or progress comes, and reports whether it came.
func (o *owner) awaitQuiet(ctx context.Context, progress <-chan struct{}) bool {
	end := time.Now().Add(min(o.config.transmission(longestFrame), 15*time.Second))
	for {
		busy := o.busy()
		select {
		case <-progress:
			return true
		default:
		}
		if busy <= 0 || time.Now().After(end) || !sleep(ctx, min(busy, glance)) {
			return false
		}
	}
}

// isHistory reports whether a frame answers a recent request for history. It runs in the reader, as
// do hearFrame and hearText.
func (o *owner) isHistory(b *plugins.Bulletin, now time.Time) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.expectsHistory(now) && slices.ContainsFunc(o.asked, func(r request) bool { return r.answeredBy(b) }) {
		o.historyHeard = now
		return true
	}
	if b.Interval > 0 {
		o.frameSize = max(o.frameSize, len(b.Body))
		if now.Sub(o.lastPush) > 45*time.Second {
			o.lastPush = now.Add(-o.config.transmission(len(b.Body)))
		}
	}
	return false
}

func (o *owner) hearFrame(b *plugins.Bulletin, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if x := o.exchange; x != nil && !x.complete && x.answeredBy(b) {
		x.count, x.newest, x.lastFrame = x.count+1, *b, now
		x.complete = !x.history() || !b.Observed.Before(x.to)
		x.add(b.Body)
	}
}

// hearText reports whether a line outside any frame was expected.
func (o *owner) hearText(line []byte, noisy bool) bool {
	if noisy {
		// A driver that turns round can put a stray byte before a reply, and replies can be in Chinese.
		start := bytes.IndexByte(line, '<')
		if start < 0 || !bytes.HasSuffix(line, []byte(">")) || !isOneLine(string(line[start:])) {
			return false
		}
		line = line[start:]
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	x := o.exchange
	if x == nil || x.complete {
		return false
	}
	if text := strings.TrimSpace(string(line)); x.ours(text) {
		x.complete, x.refused = x.verdict(text)
		x.add(line)
	}
	return true
}

func (x *exchange) add(line []byte) {
	if len(x.reply) > 0 && len(x.reply) < longestReply {
		x.reply = append(x.reply, '\n')
	}
	x.reply = append(x.reply, line[:min(len(line), longestReply-len(x.reply))]...)
	select {
	case x.progress <- struct{}{}:
	default:
	}
}
