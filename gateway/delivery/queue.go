package delivery

import (
	"cmp"
	"slices"
	"time"

	"stationgate/gateway/config"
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
	lastCount  int          // of its last batch, which the next is likely to match
	large      bool         // its next bulletin is a large one, and waits for the budget
	yields     bool         // its last turn only set bulletins aside, so another queue goes first
	inFlight   int          // other than probes and overdue bulletins
	connection *connection  // the one that they are on
	avoid      *endpoint    // it refused what another endpoint then took
	avoidUntil time.Time
	bundling   bundling

	streams   map[streamKey]*stream
	troubled  map[*stream]bool
	asideRuns int       // in all its streams
	reviewAt  time.Time // when the troubled streams next need a look
	nextProbe *stream   // one of them whose probe is due, and found no room

	// A queue is exploring while nothing that it has sent is answered. At intervals it then sends one
	// bulletin each of further streams, outside the window, to find any that the far side does answer.
	isExploring  bool
	exploreAt    time.Time
	exploreBytes int // the size of the next such batch

	// The problems for its alarms, or "" for none.
	refusedAlarm, unansweredAlarm, unreadable string
	refusedShown, unansweredShown             string // what the reporter was last told
}

const (
	// Under fresh-first, at most this many of a kind's newest bulletins count as live. So a large
	// import is a backlog too.
	liveCount = 128
	// A queue stops once its streams have set aside this many runs of bulletins, which take 16 MiB.
	maxAsideRuns = 1 << 20
	// While kinds are passed over, one byte in fairShare is credited to the one that has waited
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

// keepOnlyNewestLive makes a backlog of what has piled up, so that under fresh-first the newest need not wait for it.
func (q *queue) keepOnlyNewestLive() { q.firstLive = max(q.cursor.Tail(), 1) - 1 }

// findQueues adds a queue for each kind that is owed for the first time.
func (s *Sender) findQueues() {
	for _, kind := range s.shared.Spool.Kinds(nil, s.Name) {
		if !slices.ContainsFunc(s.queues, func(q *queue) bool { return q.kind == kind }) {
			q := &queue{kind: kind, cursor: s.shared.Spool.Cursor(spool.Queue{Sink: s.Name, Kind: kind}), streams: map[streamKey]*stream{}, troubled: map[*stream]bool{}}
			q.keepOnlyNewestLive()
			s.queues = append(s.queues, q)
		}
	}
	for _, q := range s.queues {
		kind, known := s.inForce.Kinds[q.kind]
		if !known {
			kind = s.inForce.Kinds[plugins.Other]
		}
		q.priority = kind.Priority
	}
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
		if t.queue.yields {
			return -1
		} else if t.live {
			return t.queue.priority + 100 // ahead of every backlog
		}
		return t.queue.priority
	}
	chosen = slices.MinFunc(turns, func(a, b turn) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.queue.served, b.queue.served))
	})
	for _, t := range turns {
		t.queue.yields = false
	}
	return chosen, len(turns) > 1
}

// turnOf returns a queue's turn, if it has something to send and somewhere to send it.
func (s *Sender) turnOf(q *queue, now time.Time) (turn, bool) {
	if q.asideRuns >= maxAsideRuns || !q.cursor.Ready(0) {
		q.unreadable = "" // what could not be read has been dropped
		return turn{}, false
	}
	t := turn{queue: q}
	if s.Config.Order == config.FreshFirst {
		live := uint64(liveCount)
		if len(s.connections) == 0 {
			live = 1 // what an outage piles up is a backlog, which the next live one must not wait for
		}
		q.firstLive = max(q.firstLive, max(q.cursor.Tail(), live)-live)
		t.live = q.cursor.Ready(q.firstLive) && s.reachedElseWake(q.dueAt[1], now)
	}
	if !s.reachedElseWake(*t.dueAt(), now) {
		return turn{}, false
	}
	switch t.connection = s.connectionFor(q, now); {
	case t.connection == nil:
		return turn{}, false
	case q.isExploring:
		t.room = q.exploreBytes
		return t, s.hasRoomOutsideWindow(t.connection) && s.reachedElseWake(q.exploreAt, now)
	case !s.hasRoom(t):
		return turn{}, false
	}
	// Each connection may have the smallest window in flight, whatever the budget says.
	left, freed, retry := s.shared.budget.left()
	if left <= 0 && (q.large || t.connection.bytes >= minWindow) {
		s.budgetFreed = freed
		s.reachedElseWake(retry, now)
		return turn{}, false
	}
	t.room = min(t.connection.window.bytes-t.connection.bytes, max(left, minWindow))
	return t, true
}

// hasRoom reports whether the window has room for a batch. A good part of it must be free, or a busy
// connection would carry batches of one. Live bulletins and probes are few, so they may overfill it a little.
func (s *Sender) hasRoom(t turn) bool {
	c := t.connection
	if c.retiring || c.count >= s.Config.Window || len(c.outgoing) == cap(c.outgoing) {
		return false
	}
	if t.live {
		return c.bytes < c.window.bytes+minWindow
	}
	return c.bytes <= c.window.bytes-c.window.step() && c.count <= s.Config.Window-s.Config.Window/8
}
