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
	headerCost             = 6                      // about how many bytes a protocol adds to each header
	asidePerTurn           = 4096                   // so many bulletins are set aside before another queue gets a turn
)

// batch is the bulletins of one call to a sink's Send, until the last is answered.
type batch struct {
	queue      *queue
	connection *connection
	items      []spool.Item
	envelopes  []plugins.Envelope
	firsts     []int     // if the envelopes are bundles: the first bulletin of each, and then the number of all
	packer     *packer   // set while bulletins are gathered for bundles
	streams    []*stream // of each bulletin; nil once it is settled
	ends       []int     // the bytes of the batch up to and including each bulletin
	expired    []toHold  // were to be in it, and are held instead

	firstNumber    uint64 // the number of its first bulletin among all that the connection has been sent
	answeredBefore int64  // the connection's answeredBytes, when it was sent
	sent           time.Time
	progress       time.Time     // the connection's, when it was sent
	spoolAge       time.Duration // the spool's clock, when it was sent
	charge         charge
	outsideWindow  int // how many of its bulletins were sent outside the window
	probe          bool
	overtakenProbe bool                // it counts against maxOvertakenProbes
	outstanding    plugins.Outstanding // guarded by the sender's inbox
	unsettled      int
}

func (s *Sender) newBatch(q *queue, c *connection, now time.Time) *batch {
	if c.bytes == 0 && !c.quiet {
		c.progress = now
	}
	b := &batch{queue: q, connection: c, firstNumber: c.sent, answeredBefore: c.answeredBytes, sent: now, progress: c.progress, spoolAge: s.shared.Spool.Age()}
	if s.Config.Bundle && q.kind != plugins.Result { // whoever sent a command waits for a plain message
		b.packer = s.shared.packer()
	}
	return b
}

// bulletinsOf returns the first bulletin of the batch's ith envelope, and how many it has.
func (b *batch) bulletinsOf(i int) (first, n int) {
	if b.firsts == nil {
		return i, 1
	}
	return b.firsts[i], b.firsts[i+1] - b.firsts[i]
}

// bytesBefore returns the size of the batch's first n bulletins.
func (b *batch) bytesBefore(n int) int {
	if n == 0 {
		return 0
	}
	return b.ends[n-1]
}

func (b *batch) bytes() int { return b.bytesBefore(len(b.ends)) }

// limits returns the most bulletins for a turn's batch, and the size at which it is full.
func (s *Sender) limits(t turn, b *batch) (count, room int) {
	count, room, burst := batchCount, min(batchBytes, t.room), rateBurst
	if b.packer != nil {
		count, room, burst = t.queue.bundling.mostBulletins(b.sent), min(room, t.connection.window.bundleBytes()), queueTarget
	}
	if t.fair {
		room = min(room, s.credit)
	}
	if s.Config.Rate > 0 {
		room = min(room, int(min(batchBytes, float64(s.Config.Rate)*burst.Seconds())))
	}
	return min(count, s.Config.Window-t.connection.count), room
}

// delay returns how long each bulletin of a kind stays in the spool before this sink may have it.
func (s *Sender) delay(kind string) time.Duration {
	if s.Config.FallbackFor == "" {
		return s.Config.Delay.Std()
	}
	return max(s.Config.Delay, s.Config.After+s.inForce.Sinks[s.Config.FallbackFor].BundleWait[kind]).Std()
}

// sendBatch takes a queue's next bulletins from the spool and sends them off. It returns their size.
func (s *Sender) sendBatch(t turn, now time.Time) int {
	q, c := t.queue, t.connection
	b, asideLeft := s.newBatch(q, c, now), asidePerTurn
	count, room := s.limits(t, b)
	if q.isExploring {
		count, asideLeft = max(1, count/4), q.exploreBytes
		q.exploreAt, q.exploreBytes = now.Add(overdueAfter+c.window.likelyAnswer(0)), min(2*q.exploreBytes, batchBytes/4)
	}
	delay, wait := s.delay(q.kind), s.Config.BundleWait[q.kind].Std()

	if n := min(q.lastCount, count); b.packer == nil && n > 0 {
		b.items, b.envelopes, b.streams, b.ends = make([]spool.Item, 0, n), make([]plugins.Envelope, 0, n), make([]*stream, 0, n), make([]int, 0, n)
	}
	var unreadable error
	err := q.cursor.Take(t.from(), func(it spool.Item) bool {
		if len(b.items) >= count || b.bytes() >= max(room, 1) || len(b.expired) >= batchCount || asideLeft == 0 || b.packer != nil && b.packer.raw >= bundledBytes {
			return false
		}
		if left := delay - max(0, b.spoolAge-it.Age()); left > 0 {
			*t.dueAt() = now.Add(left)
			return false
		}
		if left := q.bundling.waitLeft(it, wait, b.spoolAge-delay); left > 0 {
			*t.dueAt() = now.Add(left)
			return false
		}
		sealed, err := s.opener.Open(it.Record())
		if unreadable = err; err != nil {
			return false
		}
		st := q.streamOf(&sealed)
		if st.isStopped() {
			st.setAside(it)
			asideLeft--
			return true
		}
		if q.large = len(it.Data) >= largeBytes; q.large {
			if len(b.items) > 0 || !s.shared.budget.take(&b.charge, len(it.Data), false) {
				st.finishIfIdle()
				return false
			}
			q.large, count = false, 0
		}
		// One bulletin is enough to find out whether a stream is answered.
		st.overdue = q.isExploring && st.inFlight == 0
		s.add(b, st, it, &sealed)
		return true
	})
	q.yields, q.lastCount = asideLeft == 0 && len(b.items) == 0, len(b.items)
	s.dispatch(b, room)
	if err = cmp.Or(err, unreadable); err != nil {
		*t.dueAt() = now.Add(s.Config.Retry.Std())
		q.unreadable = fmt.Sprintf("%s is not getting through: the spool cannot be read: %v", q.kind, err)
	} else {
		q.unreadable = ""
	}
	return b.bytes()
}

// add puts a bulletin in a batch, and counts it as in flight. If it has expired, it is held instead.
func (s *Sender) add(b *batch, st *stream, it spool.Item, sealed *envelope.Sealed) {
	if sealed.Lifetime > 0 && b.spoolAge-it.Age() >= sealed.Lifetime {
		b.expired = append(b.expired, toHold{b.queue, it.Keep(), fmt.Sprintf("it expired: its lifetime is %s", sealed.Lifetime)})
		st.finishIfIdle()
		return
	}
	var size, known int // The size in a bundle is an estimate, until the batch is packed.
	if b.packer != nil {
		it, size = b.packer.take(it, b.probe, b.queue.bundling.ratio)
	} else {
		if len(b.queue.troubled) > 0 { // Otherwise the rest of its block is in flight too, so a copy would save nothing.
			it = it.Keep()
			sealed.Body = it.Data[len(it.Data)-len(sealed.Body):] // a record ends in its body
		}
		e := s.printer.Print(sealed, it.Seq(), b.sent)
		if e.Attempt, e.TTL = st.attempt, b.timeToLive(it, sealed); s.Config.Compress {
			e.Body, e.Encoding = compress(e.Body), "gzip"
		}
		size = WireSize(&e)
		b.envelopes, known = append(b.envelopes, e), size
	}
	b.items, b.streams, b.ends = append(b.items, it), append(b.streams, st), append(b.ends, b.bytes()+size)
	if st.inFlight == 0 {
		st.connection, st.progress = b.connection, b.sent
	}
	if st.addInFlight(1, known); st.overdue {
		b.outsideWindow++
		b.connection.outsideWindow++
	}
}

// timeToLive returns what is left of a bulletin's lifetime, or 0 if that has no end.
func (b *batch) timeToLive(it spool.Item, sealed *envelope.Sealed) time.Duration {
	if sealed.Lifetime == 0 {
		return 0
	}
	return max(sealed.Lifetime-max(0, b.spoolAge-it.Age()), time.Millisecond)
}

// dispatch hands a batch to its connection's goroutine. room is the size that it was meant to have.
func (s *Sender) dispatch(b *batch, room int) {
	q, c := b.queue, b.connection
	if b.packer != nil {
		s.pack(b, room)
	}
	if s.hold(b.expired); len(b.items) == 0 {
		s.release(b)
		return
	}
	if b.charge.bytes == 0 {
		s.shared.budget.take(&b.charge, b.bytes(), true)
	}
	if s.Config.Rate > 0 {
		s.rateUsedUntil = later(s.rateUsedUntil, b.sent).Add(time.Duration(float64(b.bytes()) / float64(s.Config.Rate) * float64(time.Second)))
	}
	if s.probedLast = b.probe; !s.probedLast {
		s.batches++
		q.served, q.connection, s.lastEndpoint = s.batches, c, c.endpoint.number
	}
	b.unsettled, b.outstanding = len(b.items), plugins.NewOutstanding(len(b.envelopes))
	c.batches, c.sent = append(c.batches, b), c.sent+uint64(len(b.items))
	c.outgoing <- b // the check for room has seen to it that this does not wait
}

// release gives back what a batch has taken, once none of it is in flight.
func (s *Sender) release(b *batch) {
	s.shared.budget.give(b.charge)
	if b.connection.outsideWindow -= b.outsideWindow; b.overtakenProbe {
		b.connection.overtakenProbes--
	}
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
	if e.Bundle {
		return size + bundleCost
	}
	for i := range e.Headers {
		size += len(e.Headers[i].Name) + len(e.Headers[i].Value) + headerCost
	}
	return size
}
