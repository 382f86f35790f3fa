package delivery

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"stationgate/gateway/envelope"
	"stationgate/plugins"
	"stationgate/spool"
)

// toHold is a bulletin that is to be held, since one sink can never be given it.
type toHold struct {
	queue  *queue
	item   spool.Item
	reason string
}

// settle acts on a sink's answers. A bulletin stays owed until it is confirmed, or is safely held.
func (s *Sender) settle(answers []answer) {
	var never []toHold
	var idle []*stream
	s.hadAnswer = s.hadAnswer || len(answers) > 0
	now := time.Now()
	for len(answers) > 0 {
		// Confirmations come in runs, and the spool and the window are told of each run once.
		a, n := answers[0], answers[0].n
		for answers = answers[1:]; a.err == nil && len(answers) > 0 && answers[0].err == nil && answers[0].batch == a.batch && answers[0].i == a.i+n; {
			n, answers = n+answers[0].n, answers[1:]
		}
		b := a.batch
		if b.unsettled == 0 {
			continue // its connection was abandoned, and its streams have moved on
		}
		timely := !b.streams[a.i].overdue
		for i := a.i; i < a.i+n; i++ {
			st, it := b.streams[i], b.items[i]
			switch refusal := plugins.AsRefusal(a.err); {
			case refusal == nil:
				if st.trouble != nil {
					s.taken(st, now)
				}
			case refusal.Final:
				never = append(never, toHold{b.queue, it, a.err.Error()})
			case s.refused(st, it, a.err, now):
				never = append(never, toHold{b.queue, it, "it was refused again and again, while a later one was taken: " + a.err.Error()})
			}
			if s.countAnswered(b, i, now); st.inFlight == 0 {
				idle = append(idle, st)
			}
		}
		if a.err == nil {
			s.confirmed(b, a.i, n, timely, now)
		} else {
			b.queue.bundling.refused(a.err, n, b.probe, now)
		}
	}
	s.hold(never)
	for _, st := range idle {
		st.finishIfIdle()
	}
}

// countAnswered counts a batch's ith bulletin as answered.
func (s *Sender) countAnswered(b *batch, i int, now time.Time) {
	c, st, bytes := b.connection, b.streams[i], b.ends[i]-b.bytesBefore(i)
	st.addInFlight(-1, -bytes)
	b.streams[i], st.progress, b.queue.isExploring = nil, now, false
	c.answeredBytes, c.newestAnswered = c.answeredBytes+int64(bytes), max(c.newestAnswered, b.firstNumber+uint64(i))
	c.progress, c.answeredAt, c.quiet = now, now, false
	if b.unsettled--; b.unsettled == 0 {
		c.batches = slices.DeleteFunc(c.batches, func(other *batch) bool { return other == b })
		s.release(b)
	}
}

// abandon gives up on the answers of a broken connection. What it had in flight is sent again.
func (s *Sender) abandon(c *connection) {
	for _, b := range c.batches {
		for i, st := range b.streams {
			if st == nil {
				continue
			}
			if c.timedOut {
				// A window this small has no room beside a probe, so the other streams get a turn first.
				s.unanswered(st).pauseOnceOpen = s.Config.Window < windowParts
			}
			st.attempt.Withdraw()
			st.setAside(b.items[i])
			st.addInFlight(-1, b.bytesBefore(i)-b.ends[i])
			st.finishIfIdle()
		}
		b.unsettled, b.queue.isExploring = 0, false
		b.queue.keepOnlyNewestLive()
		s.release(b)
	}
}

// confirmed tells the spool and the window that n bulletins of a batch are delivered, from the ith on.
// They were timely unless their stream was overdue.
func (s *Sender) confirmed(b *batch, i, n int, timely bool, now time.Time) {
	sp, items, c, took := s.shared.Spool, b.items[i:i+n], b.connection, now.Sub(b.sent)
	if s.Config.FallbackFor == "" {
		s.shared.Confirmed(s.Name, func(yield func(*envelope.Sealed) bool) {
			var sealed envelope.Sealed
			for _, it := range items {
				if sealed, _ = s.opener.Open(it.Record()); !yield(&sealed) { // it was opened once before, for its batch
					return
				}
			}
		})
	}
	sp.Settle(s.Name, items, spool.Delivered)
	for _, fallback := range s.fallbacks {
		sp.Settle(fallback, items, spool.GivenUp)
	}
	if s.Config.CountsAsDelivery && s.Config.FallbackFor != "" {
		sp.Settle(s.Config.FallbackFor, items, spool.GivenUp)
	}

	c.worked.Store(true)
	// The window learns from the bytes that were answered meanwhile. Those that were in flight
	// would overstate the link, where a sink lets one stream pass another. An answer that came long
	// after those to later bulletins says nothing about the link.
	if timely || c.newestAnswered < b.firstNumber+uint64(i+n) {
		meanwhile := int(min(c.answeredBytes-b.answeredBefore, maxWindow))
		if c.window.answered(meanwhile, b.ends[i+n-1], took); meanwhile > b.ends[i+n-1] {
			c.window.setRate(meanwhile, now.Sub(b.progress)) // the earlier ones among them had been crossing since then
		}
	}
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

// hold moves bulletins from this sink's queues to the held ones.
func (s *Sender) hold(list []toHold) {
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
		for i, one := range list {
			why := &plugins.Refusal{Err: fmt.Errorf("%s, and it cannot be held: %w", one.reason, err), Wait: time.Second}
			s.refused(one.queue.streamOf(&held[i]), one.item, why, time.Now())
		}
		return
	}
	s.shared.Spool.Settle(s.Name, items, spool.GivenUp)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts.Held += int64(len(list))
}
