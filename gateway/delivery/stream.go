package delivery

import (
	"time"

	"stationgate/gateway/envelope"
	"stationgate/gateway/supervise"
	"stationgate/plugins"
	"stationgate/spool"
)

// streamKey tells apart the streams of one kind. It has the province, so that what a station accepted
// under a mistyped one does not hold up what it accepts under the right one.
type streamKey struct{ province, station string }

// stream is the bulletins of one station and kind, which must arrive in order. It exists only while
// some of them are in flight, or while it is stopped. It belongs to the sender's loop.
//
// A stream stops when one of its bulletins is refused or goes unanswered. Its queue then sets its
// bulletins aside as it comes to them, and goes on with those of the other streams.
type stream struct {
	queue   *queue
	key     streamKey
	attempt *plugins.Attempt // shared by what it has in flight, so that all of it can be withdrawn
	aside   spool.Aside      // the bulletins that wait for it to go on
	trouble *trouble         // nil unless it needs a successful probe before it goes on

	// What it has in flight, all on one connection.
	connection      *connection
	inFlight, bytes int
	progress        time.Time // of its last answer, or of its first send after being idle
	probe           bool      // what is in flight is a probe, which may go to another endpoint than the rest of its queue
	overdue         bool      // it no longer counts against the window
}

// trouble is why a stream has stopped, and how it is being probed.
type trouble struct {
	since     time.Time
	refusal   error     // the latest; nil if the trouble is a missing answer
	reported  error     // the refusal that its alarm names, which outlasts a probe that is slow to be answered
	overtaken bool      // it got no answer while later bulletins did, so the link is not to blame
	at        *endpoint // where it was last refused or unanswered
	probeAt   time.Time
	notBefore time.Time // the far side has asked to be left alone until then
	pause     supervise.Backoff
	trial     trial

	pauseOnceOpen bool // its next pause begins only when there is a connection for the other streams to use
}

func (q *queue) streamOf(sealed *envelope.Sealed) *stream {
	key := streamKey{sealed.Province, sealed.Station}
	if q.streams[key] == nil {
		q.streams[key] = &stream{queue: q, key: key, attempt: new(plugins.Attempt)}
	}
	return q.streams[key]
}

func (st *stream) isStopped() bool { return st.trouble != nil || st.overdue || st.attempt.Withdrawn() }

func (st *stream) setAside(it spool.Item) {
	q, before := st.queue, st.aside.Runs()
	q.cursor.SetAside(&st.aside, it)
	q.asideRuns += st.aside.Runs() - before
}

// countAside returns how many bulletins the stream has set aside and is still owed, up to a limit.
func (st *stream) countAside(limit int) int {
	q, before := st.queue, st.aside.Runs()
	count := q.cursor.Count(&st.aside, limit)
	q.asideRuns += st.aside.Runs() - before
	return count
}

// addInFlight counts bulletins as sent or, with negative numbers, as answered.
func (st *stream) addInFlight(n, bytes int) {
	st.inFlight, st.bytes = st.inFlight+n, st.bytes+bytes
	st.connection.count, st.connection.allBytes = st.connection.count+n, st.connection.allBytes+bytes
	if !st.overdue {
		st.connection.bytes += bytes
	}
	if !st.overdue && !st.probe {
		st.queue.inFlight += n
	}
}

// setOverdue takes what the stream has in flight out of the window, or puts it back.
func (st *stream) setOverdue(overdue bool) {
	n, bytes := st.inFlight, st.bytes
	st.addInFlight(-n, -bytes)
	st.overdue = overdue
	st.addInFlight(n, bytes)
}

// stop returns the stream's trouble, which begins at since unless it already has one.
func (s *Sender) stop(st *stream, since time.Time) *trouble {
	if st.trouble == nil {
		st.trouble = &trouble{since: since, pause: s.backoff(), trial: trial{nextAt: since.Add(firstTrial)}}
		st.queue.troubled[st] = true
	}
	st.queue.reviewAt = time.Time{}
	return st.trouble
}

// endTrouble lets a stream go on, once it has nothing in flight.
func (st *stream) endTrouble() {
	if q := st.queue; st.trouble != nil {
		delete(q.troubled, st)
		st.trouble, q.reviewAt = nil, time.Time{}
	}
}

// finishIfIdle forgets a stream that has nothing in flight and no trouble. What it had set aside is
// offered again, oldest first.
func (st *stream) finishIfIdle() {
	q := st.queue
	if st.inFlight > 0 {
		return
	}
	if st.probe, st.overdue = false, false; st.trouble != nil {
		q.reviewAt = time.Time{}
		return
	}
	delete(q.streams, st.key)
	if st.aside.Runs() > 0 {
		q.asideRuns -= st.aside.Runs()
		q.cursor.PutBack(&st.aside)
		q.dueAt = [2]time.Time{}
	}
	if len(q.streams) == 0 {
		q.isExploring = false
	}
}
