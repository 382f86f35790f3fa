package delivery

import (
	"bytes"
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"

	"stationgate/gateway/envelope"
	"stationgate/plugins"
	"stationgate/spool"
)

const (
	batchCount, batchBytes = 512, 512 << 10
	largeBytes             = 128 << 10              // a bulletin of this size goes alone, when the budget has room
	rateBurst              = 100 * time.Millisecond // how far ahead of its rate limit a sink may be
	headerCost             = 6                      // about what a protocol adds to each, in bytes
)

// batch is the bulletins of one call to a sink's Send, until the last is answered.
type batch struct {
	queue       *queue
	connection  *connection
	items       []spool.Item
	envelopes   []plugins.Envelope
	ends        []int // the bytes of the batch up to and including each bulletin
	charge      charge
	sent        time.Time
	before      int64               // the connection's answered bytes when it was sent
	outstanding plugins.Outstanding // guarded by the sender's inbox
	unsettled   int
}

func (b *batch) bytes() int {
	if len(b.ends) == 0 {
		return 0
	}
	return b.ends[len(b.ends)-1]
}

// sendBatch takes a queue's next bulletins from the spool and sends them off. It returns their size.
func (s *Sender) sendBatch(t turn, now time.Time) int {
	q, c := t.queue, t.connection
	count, room := min(batchCount, s.Config.Window-c.count), min(batchBytes, t.room)
	if q.probing {
		count = 1
	}
	if t.fair {
		room = min(room, s.credit)
	}
	if s.Config.Rate > 0 {
		room = min(room, int(min(batchBytes, float64(s.Config.Rate)*rateBurst.Seconds())))
	}
	delay, age := s.Config.Delay.Std(), s.shared.Spool.Age()
	if s.Config.FallbackFor != "" {
		delay = max(delay, s.Config.After.Std())
	}

	b := &batch{queue: q, connection: c, before: c.answered, sent: now}
	var expired []refused
	var unreadable error
	err := q.cursor.Take(t.from(), func(it spool.Item) bool {
		if len(b.items) >= count || b.bytes() >= max(room, 1) || len(expired) >= batchCount {
			return false
		}
		waited := max(0, age-it.Age())
		if waited < delay {
			*t.dueAt() = now.Add(delay - waited)
			return false
		}
		if q.large = len(it.Data) >= largeBytes; q.large {
			if len(b.items) > 0 || !s.shared.budget.take(&b.charge, len(it.Data), false) {
				return false
			}
			q.large, count = false, 0
		}
		it = it.Keep()
		sealed, err := s.opener.Open(it.Record())
		if unreadable = err; err != nil {
			return false
		}
		if sealed.Lifetime > 0 && waited >= sealed.Lifetime {
			expired = append(expired, refused{q, it, fmt.Sprintf("it expired: its lifetime is %s", sealed.Lifetime)})
			return true
		}
		e := s.envelope(&sealed, it, waited, now)
		e.Attempt = q.attempt
		b.items, b.envelopes, b.ends = append(b.items, it), append(b.envelopes, e), append(b.ends, b.bytes()+WireSize(&e))
		return true
	})
	s.hold(expired)
	s.dispatch(b)
	if err != nil || unreadable != nil {
		s.pause(q, fmt.Errorf("the spool cannot be read: %w", cmp.Or(err, unreadable)), 0)
	}
	return b.bytes()
}

// dispatch counts a batch as in flight, and hands it to its connection's goroutine.
func (s *Sender) dispatch(b *batch) {
	q, c := b.queue, b.connection
	if len(b.items) == 0 {
		s.shared.budget.give(b.charge)
		return
	}
	if b.charge.bytes == 0 {
		s.shared.budget.take(&b.charge, b.bytes(), true)
	}
	b.unsettled, b.outstanding = len(b.items), plugins.NewOutstanding(len(b.items))
	if c.count == 0 {
		c.progress = b.sent
	}
	s.batches++
	s.lastEndpoint = c.endpoint.number
	q.served, q.connection, q.inFlight = s.batches, c, q.inFlight+len(b.items)
	c.batches, c.count, c.bytes = append(c.batches, b), c.count+len(b.items), c.bytes+b.bytes()
	c.outgoing <- b // hasRoom has seen to it that this does not wait
}

func (s *Sender) envelope(sealed *envelope.Sealed, it spool.Item, waited time.Duration, now time.Time) plugins.Envelope {
	e := s.printer.Print(sealed, it.Seq(), now)
	if sealed.Lifetime > 0 {
		e.TTL = max(sealed.Lifetime-waited, time.Millisecond)
	}
	if s.Config.Compress {
		e.Body, e.Encoding = compress(e.Body), "gzip"
	}
	return e
}

// compressors are large, so all sinks share them, and an idle gateway keeps none.
var compressors = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, 7) // the level is valid
	return w
}}

func compress(body []byte) []byte {
	out, w := bytes.NewBuffer(make([]byte, 0, 64+len(body)/4)), compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(out)
	_, _ = w.Write(body) // a buffer takes everything
	_ = w.Close()
	return out.Bytes()
}

// WireSize is what an envelope counts for in windows and rate limits.
func WireSize(e *plugins.Envelope) int {
	size := len(e.Body)
	for i := range e.Headers {
		size += len(e.Headers[i].Name) + len(e.Headers[i].Value) + headerCost
	}
	return size
}
