package delivery

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"stationgate/gateway/health"
)

// A far side can fall silent for some streams and answer for the rest, as a broker does when one of its
// queues has lost its quorum. Bulletins that are overdue stay in flight, since their answers may yet
// come, but they stop their streams and leave the window to the others.

const (
	overdueAfter = time.Second // on top of the round trip
	checkEvery   = overdueAfter / 4
	// A queue for which nothing is answered goes on trying other streams, with this many in flight at most.
	maxOutsideWindow = 1024
	// They also leave one of so many parts of the `window` setting to the streams that are answered.
	windowParts = 4
	// An idle fallback is opened again this often, so that a fault shows before the outage in which it is needed.
	fallbackReopen = 10 * time.Minute
)

// watchConnections finds what is overdue, gives up on connections that have stopped answering, and
// shows the alarms.
func (s *Sender) watchConnections(now time.Time) {
	inFlight := 0
	for _, c := range s.connections {
		if inFlight += c.count; c.isOpen() && c.count > 0 && !s.traits.Pulled {
			s.watch(c, now)
		} else if c.count == 0 && s.Config.FallbackFor != "" && !s.traits.Pulled && s.reachedElseWake(c.progress.Add(fallbackReopen), now) {
			c.fail(errReopen)
		}
	}
	// While there is something to send, only an answer shows that a new connection works.
	works := func(c *connection) bool {
		return c.isOpen() && (c.count == 0 || c.answeredBytes > 0 || s.traits.Pulled)
	}
	for _, q := range s.queues {
		s.show(&q.refusedShown, "refused:", q.kind, cmp.Or(q.unreadable, q.refusedAlarm),
			"it stays owed, and is tried again; `stationgate check --live` says more. After mending a mistyped province, run `stationgate resend --relabel`")
		problem := q.unansweredAlarm
		if q.unansweredShown == "" && problem != "" && !slices.ContainsFunc(s.connections, func(c *connection) bool {
			return works(c) || c.isOpen() && !s.reporter.Standing(c.endpoint.alarm())
		}) {
			problem = "" // the alarm that the sink is down is enough
		}
		s.show(&q.unansweredShown, "unanswered:", q.kind, problem,
			"it stays owed, and other streams go on. Look at the far side: a queue may have lost its quorum, or a topic its replicas")
	}
	for _, c := range s.connections {
		if works(c) {
			s.reporter.Clear(c.endpoint.alarm())
		}
	}
	working := slices.ContainsFunc(s.connections, works)
	if !working {
		s.noteBacklog()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts.InFlight = inFlight; working && s.counts.WorksSince.IsZero() {
		s.counts.WorksSince = now
	} else if !working && inFlight > 0 && !s.hadAnswer {
		s.counts.WorksSince = time.Time{} // it opened, but has never answered
	}
}

func (s *Sender) noteBacklog() {
	var owed int64
	for q, n := range s.shared.Spool.Backlog() {
		if q.Sink == s.Name {
			owed += n
		}
	}
	s.reporter.Backlog(owed)
}

// show raises a kind's alarm, or clears it if there is no problem.
func (s *Sender) show(shown *string, id, kind, problem, advice string) {
	if problem != "" {
		s.reporter.Critical(id+kind, problem, advice)
	} else if *shown != "" {
		s.reporter.Clear(id + kind)
	}
	*shown = problem
}

// watch closes a connection that has missed its deadline, or that is retiring and has only overdue bulletins left.
func (s *Sender) watch(c *connection, now time.Time) {
	timeout := s.Config.Timeout.Std()
	if !c.quiet {
		c.deadline = time.Time{}
		if c.bytes > 0 {
			c.deadline = c.progress.Add(timeout + c.window.crossingTime(max(c.bytes, c.nextBatchBytes())))
		}
	}
	if s.reachedElseWake(c.checkAt, now) {
		c.checkAt = now.Add(checkEvery)
		s.reachedElseWake(c.checkAt, now)
		s.findOverdue(c, now)
	}
	switch dead := !c.deadline.IsZero() && s.reachedElseWake(c.deadline, now); {
	case dead || c.retiring && c.answeredBytes == 0:
		c.endpoint.avoidUntil, c.timedOut = now.Add(4*timeout), true
		c.fail(fmt.Errorf("no answer for %s, with %s in flight", now.Sub(c.progress).Round(time.Second), health.Counted(int64(c.count), "bulletin")))
	case c.retiring && c.bytes == 0:
		c.timedOut = true
		c.fail(errReopen)
	}
}

// findOverdue stops the streams that get no answer. It retires the connection once one of them has
// waited so long that its answer may be lost.
func (s *Sender) findOverdue(c *connection, now time.Time) {
	wait, timeout := overdueAfter+c.window.roundTrip, s.Config.Timeout.Std()
	alarmAfter := max(timeout, wait+time.Duration(c.nextBatchBytes())*time.Second/slowLink)
	// The connection is quiet if even the first batch in its window should have been answered by now.
	quiet := false
	if i := slices.IndexFunc(c.batches, (*batch).isInWindow); i >= 0 {
		quiet = now.Sub(c.progress) > overdueAfter+c.window.likelyAnswer(c.batches[i].bytes())
	}
	for _, b := range c.batches {
		for i, st := range b.streams {
			if st == nil || now.Sub(st.progress) <= wait && !quiet {
				continue
			}
			overtaken := b.firstNumber+uint64(i) < c.newestAnswered
			if !st.overdue && (overtaken || quiet) {
				st.setOverdue(true)
				s.inbox.signal() // there is room in the window
				if quiet && !st.probe && !st.queue.isExploring {
					st.queue.isExploring, st.queue.exploreBytes, st.queue.exploreAt = true, minWindow, now
				}
			}
			if !st.overdue {
				continue
			}
			patience, waited := timeout+c.window.crossingTime(c.allBytes), now.Sub(st.progress)
			if !overtaken { // it may just be waiting its turn on a slow link
				waited = min(waited, now.Sub(c.answeredAt))
			}
			if overtaken && (st.trouble == nil || !st.trouble.overtaken) {
				s.unanswered(st).overtaken = true
			} else if st.trouble == nil && waited > alarmAfter {
				s.unanswered(st) // the alarm does not wait for the deadline, which allows for the slowest link
			}
			if t := st.trouble; t != nil { // the longer the trouble has lasted, the less a new connection is likely to help
				patience = max(patience, min(st.progress.Sub(t.since)/8, t.pause.RefusedLimit))
				if t.overtaken {
					patience = max(patience, 4*timeout)
				}
			}
			c.retiring = c.retiring || waited > patience
		}
	}
	c.quiet = c.quiet || quiet
}

// unanswered notes that a stream's answer has failed to come.
func (s *Sender) unanswered(st *stream) *trouble {
	t := s.stop(st, st.progress)
	if t.at, t.trial.position = st.endpoint(), 0; st.probe {
		t.refusal = nil
	}
	return t
}

// nextBatchBytes returns the size of the batch that is crossing the link, if the far side answers in
// order. That is the first one with a bulletin that comes after the newest that has been answered.
func (c *connection) nextBatchBytes() int {
	for _, b := range c.batches {
		if c.answeredBytes == 0 || b.firstNumber+uint64(len(b.items)-1) > c.newestAnswered {
			return b.bytes()
		}
	}
	return 0
}

// isInWindow reports whether any of the batch still counts against the window.
func (b *batch) isInWindow() bool {
	return slices.ContainsFunc(b.streams, func(st *stream) bool { return st != nil && !st.overdue })
}

// hasRoomOutsideWindow reports whether a connection can take bulletins that may never be answered.
func (s *Sender) hasRoomOutsideWindow(c *connection) bool {
	return !c.retiring && len(c.outgoing) < cap(c.outgoing) && c.outsideWindow < maxOutsideWindow && c.count < s.Config.Window-s.Config.Window/windowParts
}
