package gateway

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"stationgate/gateway/config"
	"stationgate/plugins"
	"stationgate/spool"
)

// lane is one kind's way to one sink. But for halted, it belongs to the route's goroutine.
type lane struct {
	kind     string
	priority int
	cursor   *spool.Cursor
	fresh    uint64 // the index from which bulletins are live, for fresh-first
	served   uint64 // the route's count of flights when it last had one
	inFlight int
	link     *link

	// A halted lane has had a refusal, or has lost its link. It lets what is in flight land, and
	// then starts again from its oldest owed bulletin.
	halted   atomic.Bool
	resumeAt time.Time
	probing  bool // it sends one bulletin at a time, until one is confirmed
	pause    backoff
	dueAt    [2]time.Time // when the next bulletin has waited out its delay: in the backlog, and live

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

// turn is a lane's claim to send.
type turn struct {
	lane *lane
	link *link
	live bool
	fair bool // it goes ahead of its priority, on the route's credit
}

func (t turn) from() uint64 {
	if t.live {
		return t.lane.fresh
	}
	return 0
}

func (t turn) dueAt() *time.Time {
	if t.live {
		return &t.lane.dueAt[1]
	}
	return &t.lane.dueAt[0]
}

// findLanes adds a lane for each kind that is owed for the first time.
func (r *route) findLanes() {
	r.kinds = r.gateway.spool.Kinds(r.kinds[:0], r.name)
	for _, kind := range r.kinds {
		if !slices.ContainsFunc(r.lanes, func(ln *lane) bool { return ln.kind == kind }) {
			cursor := r.gateway.spool.Cursor(spool.Queue{Sink: r.name, Kind: kind})
			r.lanes = append(r.lanes, &lane{kind: kind, cursor: cursor, pause: backoff{limit: r.config.Retry.Std()}})
			r.lanes[len(r.lanes)-1].rewind()
		}
	}
	for _, ln := range r.lanes {
		kind, known := r.plan.Kinds[ln.kind]
		if !known {
			kind = r.plan.Kinds[plugins.Other]
		}
		ln.priority = kind.Priority
		if !slices.Contains(r.kinds, ln.kind) && ln.probing && ln.inFlight == 0 {
			r.laneWorks(ln) // what was refused has been dropped, or handed over
		}
	}
}

// rewind starts the lane again. Of what is owed by now, only the newest counts as live.
func (ln *lane) rewind() {
	ln.cursor.Rewind()
	ln.fresh, ln.dueAt = max(ln.cursor.Tail(), 1)-1, [2]time.Time{}
	ln.halted.Store(false)
}

// nextTurn chooses who sends next. It also reports whether anyone was passed over.
func (r *route) nextTurn(now time.Time) (chosen turn, contested bool) {
	turns := r.turns[:0]
	for _, ln := range r.lanes {
		if t, ok := r.claim(ln, now); ok {
			turns = append(turns, t)
		}
	}
	if r.turns = turns; len(turns) == 0 {
		return turn{}, false
	}
	if len(turns) > 1 && r.credit >= fairTurn {
		chosen = slices.MinFunc(turns, func(a, b turn) int { return cmp.Compare(a.lane.served, b.lane.served) })
		chosen.fair = true
		return chosen, true
	}
	rank := func(t turn) int {
		if t.live {
			return t.lane.priority + 100
		}
		return t.lane.priority
	}
	return slices.MinFunc(turns, func(a, b turn) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.lane.served, b.lane.served))
	}), len(turns) > 1
}

// claim returns a lane's turn, if it has something to send and somewhere to send it.
func (r *route) claim(ln *lane, now time.Time) (turn, bool) {
	if ln.halted.Load() {
		if ln.inFlight > 0 || !r.reached(ln.resumeAt, now) {
			return turn{}, false
		}
		ln.rewind()
	}
	if (ln.probing && ln.inFlight > 0) || !ln.cursor.Ready(0) {
		return turn{}, false
	}
	t := turn{lane: ln}
	if r.config.Order == config.FreshFirst {
		live := uint64(liveCount)
		if len(r.links) == 0 {
			live = 1 // what an outage piles up is a backlog, which the next live one must not wait for
		}
		ln.fresh = max(ln.fresh, max(ln.cursor.Tail(), live)-live)
		t.live = ln.cursor.Ready(ln.fresh) && r.reached(ln.dueAt[1], now)
	}
	if !r.reached(*t.dueAt(), now) {
		return turn{}, false
	}
	t.link = r.linkFor(ln, now)
	return t, t.link != nil && r.hasRoom(t)
}

// hasRoom waits for a part of the window to be free, or a busy link would carry its bulletins in
// batches of one. What is live goes even so: it is little, and it is what fresh-first is for.
func (r *route) hasRoom(t turn) bool {
	l := t.link
	if l.count >= r.config.Window || len(l.outgoing) == cap(l.outgoing) {
		return false
	}
	if t.live {
		return l.bytes < l.window.bytes+minWindow
	}
	return l.bytes <= l.window.bytes-l.window.step() && l.count <= r.config.Window-r.config.Window/8
}
