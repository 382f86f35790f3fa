package delivery

import (
	"cmp"
	"slices"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/supervise"
	"stationgate/plugins"
	"stationgate/spool"
)

// queue is the bulletins of one kind that one sink is owed. It belongs to the sender's loop.
type queue struct {
	kind       string
	priority   int
	cursor     *spool.Cursor
	firstLive  uint64       // under fresh-first, the index from which bulletins go ahead of the backlog
	dueAt      [2]time.Time // when the next bulletin has waited out its delay: in the backlog, and live
	served     uint64       // the sender's count of batches when this queue last had one
	large      bool         // its next bulletin is a large one, and waits for the budget
	inFlight   int
	connection *connection // of what is in flight

	// A refusal or a broken connection withdraws the attempt. The queue then waits for the answers to
	// what is in flight, and starts again from its oldest owed bulletin.
	attempt    *plugins.Attempt
	resumeAt   time.Time
	probing    bool // it sends one bulletin at a time, until one is confirmed
	pause      supervise.Backoff
	refusedBy  *endpoint
	avoidUntil time.Time
}

const (
	// Under fresh-first, at most this many of a kind's newest bulletins count as live. So a large
	// import is a backlog too.
	liveCount = 128
	// While kinds are passed over, one byte in fairShare is set aside for the one that has waited
	// longest. It gets its turn once that comes to fairTurn.
	fairShare, fairTurn = 10, 64 << 10
)

// turn says what to send next, and where.
type turn struct {
	queue      *queue
	connection *connection
	room       int  // for so many bytes
	live       bool // it takes the live bulletins, not the backlog
	fair       bool // it goes ahead of its priority, on the sender's credit
}

func (t turn) from() uint64 {
	if t.live {
		return t.queue.firstLive
	}
	return 0
}

func (t turn) dueAt() *time.Time {
	if t.live {
		return &t.queue.dueAt[1]
	}
	return &t.queue.dueAt[0]
}

// findQueues adds a queue for each kind that is owed for the first time.
func (s *Sender) findQueues() {
	owed := s.shared.Spool.Kinds(nil, s.Name)
	for _, kind := range owed {
		if !slices.ContainsFunc(s.queues, func(q *queue) bool { return q.kind == kind }) {
			q := &queue{kind: kind, cursor: s.shared.Spool.Cursor(spool.Queue{Sink: s.Name, Kind: kind}), pause: supervise.Backoff{Limit: s.Config.Retry.Std()}}
			q.rewind()
			s.queues = append(s.queues, q)
		}
	}
	for _, q := range s.queues {
		kind, known := s.inForce.Kinds[q.kind]
		if !known {
			kind = s.inForce.Kinds[plugins.Other]
		}
		q.priority = kind.Priority
		if !slices.Contains(owed, q.kind) && q.probing && q.inFlight == 0 {
			s.recovered(q) // what was refused has been dropped, or handed over
		}
	}
}

// rewind starts a new attempt. Of what is owed by now, only the newest counts as live.
func (q *queue) rewind() {
	q.cursor.Rewind()
	q.firstLive, q.dueAt, q.attempt = max(q.cursor.Tail(), 1)-1, [2]time.Time{}, new(plugins.Attempt)
}

// nextTurn chooses the queue that sends next. It also reports whether any was passed over.
func (s *Sender) nextTurn(now time.Time) (chosen turn, contested bool) {
	var turns []turn
	for _, q := range s.queues {
		if t, ok := s.turnOf(q, now); ok {
			turns = append(turns, t)
		}
	}
	if len(turns) == 0 {
		return turn{}, false
	}
	if len(turns) > 1 && s.credit >= fairTurn {
		chosen = slices.MinFunc(turns, func(a, b turn) int { return cmp.Compare(a.queue.served, b.queue.served) })
		chosen.fair = true
		return chosen, true
	}
	rank := func(t turn) int {
		if t.live {
			return t.queue.priority + 100
		}
		return t.queue.priority
	}
	return slices.MinFunc(turns, func(a, b turn) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.queue.served, b.queue.served))
	}), len(turns) > 1
}

// turnOf returns a queue's turn, if it has something to send and somewhere to send it.
func (s *Sender) turnOf(q *queue, now time.Time) (turn, bool) {
	if q.attempt.Withdrawn() {
		if q.inFlight > 0 || !s.reached(q.resumeAt, now) {
			return turn{}, false
		}
		q.rewind()
	}
	if (q.probing && q.inFlight > 0) || !q.cursor.Ready(0) {
		return turn{}, false
	}
	t := turn{queue: q}
	if s.Config.Order == config.FreshFirst {
		live := uint64(liveCount)
		if len(s.connections) == 0 {
			live = 1 // what an outage piles up is a backlog, which the next live one must not wait for
		}
		q.firstLive = max(q.firstLive, max(q.cursor.Tail(), live)-live)
		t.live = q.cursor.Ready(q.firstLive) && s.reached(q.dueAt[1], now)
	}
	if !s.reached(*t.dueAt(), now) {
		return turn{}, false
	}
	if t.connection = s.connectionFor(q, now); t.connection == nil || !s.hasRoom(t) {
		return turn{}, false
	}
	// Each connection may have the smallest window in flight, whatever the budget says.
	left, freed, retry := s.shared.budget.left()
	if left <= 0 && (q.large || t.connection.bytes >= minWindow) {
		s.budgetFreed = freed
		s.reached(retry, now)
		return turn{}, false
	}
	t.room = min(t.connection.window.bytes-t.connection.bytes, max(left, minWindow))
	return t, true
}

// hasRoom waits for a part of the window to be free, or a busy connection would carry its bulletins in
// batches of one. Live bulletins go even so: they are few, and fresh-first exists for them.
func (s *Sender) hasRoom(t turn) bool {
	c := t.connection
	if c.count >= s.Config.Window || len(c.outgoing) == cap(c.outgoing) {
		return false
	}
	if t.live {
		return c.bytes < c.window.bytes+minWindow
	}
	return c.bytes <= c.window.bytes-c.window.step() && c.count <= s.Config.Window-s.Config.Window/8
}
