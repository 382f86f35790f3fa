package delivery

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"stationgate/gateway/envelope"
	"stationgate/plugins"
	"stationgate/spool"
)

// avoidTime is how long a queue prefers other endpoints to one that refused it.
const avoidTime = 30 * time.Second

// refused is a bulletin that one sink can never be given.
type refused struct {
	queue  *queue
	item   spool.Item
	reason string
}

// settle acts on a sink's answers. A bulletin stays owed until it is confirmed, or is safely held.
func (s *Sender) settle(answers []answer) {
	var never []refused
	now := time.Now()
	for len(answers) > 0 {
		// Confirmations come in runs, and each run is dealt with as one.
		a, n := answers[0], 1
		for a.err == nil && n < len(answers) && answers[n].err == nil && answers[n].batch == a.batch && answers[n].i == a.i+n {
			n++
		}
		answers = answers[n:]
		b := a.batch
		if b.unsettled == 0 {
			continue // its connection was abandoned, and its queue has moved on
		}
		s.leaveFlight(b, a.i, n, now)
		switch refusal := plugins.AsRefusal(a.err); {
		case a.err == nil:
			s.confirmed(b, a.i, n, now)
		case errors.Is(a.err, plugins.ErrWithdrawn):
			continue
		case refusal.Final:
			never = append(never, refused{b.queue, b.items[a.i], a.err.Error()})
		default:
			b.queue.refusedBy, b.queue.avoidUntil = b.connection.endpoint, now.Add(avoidTime)
			s.pause(b.queue, a.err, refusal.Wait)
		}
		if b.connection.isOpen() {
			s.reporter.Clear(b.connection.endpoint.alarm())
		}
	}
	s.hold(never)
}

// leaveFlight counts n bulletins, from the ith on, as no longer in flight.
func (s *Sender) leaveFlight(b *batch, i, n int, now time.Time) {
	c, bytes := b.connection, b.ends[i+n-1]
	if i > 0 {
		bytes -= b.ends[i-1]
	}
	b.unsettled, b.queue.inFlight = b.unsettled-n, b.queue.inFlight-n
	c.count, c.bytes, c.answered, c.progress = c.count-n, c.bytes-bytes, c.answered+int64(bytes), now
	if b.unsettled == 0 {
		c.batches = slices.DeleteFunc(c.batches, func(other *batch) bool { return other == b })
		s.shared.budget.give(b.charge)
	}
}

// abandon gives up on the answers of a broken connection. What it had in flight is sent again.
func (s *Sender) abandon(c *connection) {
	for _, b := range c.batches {
		b.queue.attempt.Withdraw()
		b.queue.inFlight, b.unsettled = b.queue.inFlight-b.unsettled, 0
		s.shared.budget.give(b.charge)
	}
}

func (s *Sender) confirmed(b *batch, i, n int, now time.Time) {
	sp, items, c, took := s.shared.Spool, b.items[i:i+n], b.connection, now.Sub(b.sent)
	sp.Settle(s.Name, items, spool.Delivered)
	for _, fallback := range s.fallbacks {
		sp.Settle(fallback, items, spool.GivenUp)
	}
	if s.Config.CountsAsDelivery && s.Config.FallbackFor != "" {
		sp.Settle(s.Config.FallbackFor, items, spool.GivenUp)
	}
	if b.queue.probing && !b.queue.attempt.Withdrawn() {
		s.recovered(b.queue)
	}

	c.worked.Store(true)
	// The window learns from the bytes that were answered meanwhile. Those that were in flight
	// would overstate the link, where a sink lets one stream pass another.
	c.window.answered(int(min(c.answered-b.before, maxWindow)), b.ends[i+n-1], took)
	if s.traits.Pulled {
		c.window.bytes = 2 * batchBytes // how soon a program fetches says nothing about a link
	}
	if i == 0 {
		c.endpoint.measure(took, now)
	}
	c.endpoint.delivered.Add(int64(n))
	latency := (sp.Age() - items[n/2].Age()).Seconds()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts.Delivered, s.counts.Last = s.counts.Delivered+int64(n), now
	s.counts.Latency, s.counts.LatencySum = latency, s.counts.LatencySum+latency*float64(n)
}

// pause stops one kind for at least so long, and lets the others go on.
func (s *Sender) pause(q *queue, why error, wait time.Duration) {
	q.attempt.Withdraw()
	q.probing = true
	now := time.Now()
	if !q.resumeAt.After(now) { // the first refusal of a window stands for the rest
		q.resumeAt = now.Add(q.pause.Next())
		s.reporter.Critical("refused:"+q.kind, fmt.Sprintf("%s is not getting through: %v", q.kind, why),
			"it stays owed, and is tried again; `stationgate check --live` says more")
	}
	q.resumeAt = later(q.resumeAt, now.Add(min(wait, time.Hour)))
}

func (s *Sender) recovered(q *queue) {
	q.probing = false
	q.pause.Reset()
	s.reporter.Clear("refused:" + q.kind)
}

// hold moves bulletins from this sink's queues to the held ones.
func (s *Sender) hold(list []refused) {
	if len(list) == 0 {
		return
	}
	items, held := make([]spool.Item, len(list)), make([]envelope.Sealed, len(list))
	for i, one := range list {
		items[i] = one.item
		held[i], _ = s.opener.Open(one.item.Record()) // it was opened once before, for its batch
		held[i].Held, held[i].HeldBy = envelope.Text(cmp.Or(one.reason, "refused")), s.Name
	}
	if err := s.shared.Hold(held); err != nil {
		for _, one := range list {
			s.pause(one.queue, fmt.Errorf("%s, and it cannot be held: %w", one.reason, err), 0)
		}
		return
	}
	s.shared.Spool.Settle(s.Name, items, spool.GivenUp)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts.Held += int64(len(list))
}
