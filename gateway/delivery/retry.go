package delivery

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"time"

	"stationgate/gateway/health"
	"stationgate/gateway/supervise"
	"stationgate/plugins"
	"stationgate/spool"
)

const (
	// A refusal costs a handshake or a bulletin at each try, and mostly waits for a person. So by
	// default the pauses after one grow to this, where those after a dead link stop at `retry`.
	longestPause = 8 * time.Minute
	// A queue prefers other endpoints for this long, once one of them has taken what this one refused.
	avoidTime = 30 * time.Second
	// A connection carries at most this many probes of streams that the far side ignores while it answers others.
	// RabbitMQ stops reading from a channel that has 32 messages waiting for a queue without a quorum.
	maxOvertakenProbes = 8
)

func (s *Sender) backoff() supervise.Backoff {
	if s.Config.RetryIsSet {
		return supervise.Backoff{Limit: s.Config.Retry.Std()}
	}
	return supervise.Backoff{Limit: s.Config.Retry.Std(), RefusedLimit: longestPause}
}

// refused stops a bulletin's stream, and decides when it is probed. It reports whether the bulletin
// is to be held instead, since the far side refuses it and takes later ones of its stream.
func (s *Sender) refused(st *stream, it spool.Item, refusal error, now time.Time) (hold bool) {
	first, withdrawn, wait := st.trouble == nil, errors.Is(refusal, plugins.ErrWithdrawn), plugins.AsRefusal(refusal).Wait
	st.attempt.Withdraw()
	st.setAside(it)
	t := s.stop(st, now)
	if withdrawn && !first && !st.probe {
		return false // it only followed one that was refused
	}
	if !withdrawn || t.refusal == nil {
		t.refusal, t.overtaken, t.at = refusal, false, st.endpoint()
	}
	if !withdrawn {
		t.reported = refusal
	}
	t.notBefore = later(t.notBefore, now.Add(min(wait, time.Hour)))
	s.watchFiles()
	switch {
	case withdrawn || wait > 0: // the bulletin itself is not to blame
		t.trial.cancel()
	case st.probe && it.Seq() < t.trial.holdBelow:
		return true
	case st.probe && st.advanceTrial(it.Seq(), now):
		return false
	}
	if !t.probeAt.After(now) { // bulletins that were in flight together lengthen the pause only once
		t.probeAt = now.Add(t.pause.AfterRefusal())
	}
	return false
}

func (st *stream) endpoint() *endpoint {
	if st.connection == nil {
		return nil
	}
	return st.connection.endpoint
}

// taken acts on the confirmation of a bulletin whose stream is in trouble, which mostly ends the trouble.
func (s *Sender) taken(st *stream, now time.Time) {
	t, q := st.trouble, st.queue
	switch {
	case st.probe && t.trial.position > 0:
		t.trial.laterOneTaken()
		return
	case !st.probe && t.refusal != nil:
		return // it was already in flight when an earlier one was refused
	case t.at != nil && t.at != st.endpoint():
		q.avoid, q.avoidUntil = t.at, now.Add(avoidTime)
	}
	if now.Sub(t.since) > time.Minute {
		s.probeAll() // what was mended for this stream may well be mended for the others
	}
	st.endTrouble()
	q.keepOnlyNewestLive()
}

// probeAll ends the pauses of all streams, other than those that the far side has asked for.
func (s *Sender) probeAll() {
	for _, q := range s.queues {
		for st := range q.troubled {
			st.trouble.probeAt = time.Time{}
		}
		q.reviewAt = time.Time{}
	}
}

// review is where a stream is retried. It probes those of a queue's troubled streams whose pause is
// over, and brings the queue's alarms up to date.
func (s *Sender) review(q *queue, now time.Time) {
	if len(q.troubled) == 0 {
		q.refusedAlarm, q.unansweredAlarm = "", ""
		return
	} else if !s.reachedElseWake(q.reviewAt, now) {
		// A backlog takes all room as soon as it is free, so a probe that waits gets every other chance.
		if q.nextProbe != nil && !s.probedLast && len(s.connections) > 0 && s.probe(q.nextProbe, now) {
			q.nextProbe = nil
			s.inbox.signal() // it may have expired instead, which calls for a review
		}
		return
	}
	q.reviewAt, q.nextProbe = now.Add(longestPause), nil
	soonest := func(t time.Time) {
		if t.Before(q.reviewAt) {
			q.reviewAt = t
		}
	}
	var refused, unanswered []*stream
	for st := range q.troubled {
		t := st.trouble
		if st.inFlight == 0 && st.countAside(1) == 0 { // it has been held, dropped or handed over
			st.endTrouble()
			st.finishIfIdle()
			continue
		}
		if t.pauseOnceOpen && len(s.connections) > 0 {
			t.pauseOnceOpen, t.probeAt = false, now.Add(t.pause.Next())
		}
		if due := later(t.probeAt, t.notBefore); st.inFlight == 0 && now.Before(due) {
			soonest(due)
		} else if st.inFlight == 0 && len(s.connections) > 0 && !s.probe(st, now) {
			q.nextProbe = st
			soonest(now.Add(checkEvery))
		}
		switch shownAt := t.since.Add(s.Config.Timeout.Std()); {
		case t.reported != nil:
			refused = append(refused, st)
		case now.Before(shownAt):
			soonest(shownAt)
		default:
			unanswered = append(unanswered, st)
		}
	}
	q.refusedAlarm, q.unansweredAlarm = describe(q.kind, refused), describe(q.kind, unanswered)
	s.reachedElseWake(q.reviewAt, now)
	if q.reviewAt.IsZero() {
		s.inbox.signal()
	}
}

// describe names the stream that has been in trouble longest, and counts the others.
func describe(kind string, streams []*stream) string {
	if len(streams) == 0 {
		return ""
	}
	oldest, others := streams[0], ""
	for _, st := range streams {
		if cmp.Or(st.trouble.since.Compare(oldest.trouble.since), cmp.Compare(st.key.station, oldest.key.station)) < 0 {
			oldest = st
		}
	}
	if len(streams) > 1 {
		others = " and " + health.Counted(int64(len(streams)-1), "other station")
	}
	why := cmp.Or(oldest.trouble.reported, errors.New("the far side neither confirms nor refuses it"))
	return fmt.Sprintf("%s of %s %s%s is not getting through: %v", kind, oldest.key.province, oldest.key.station, others, why)
}

// probe sends one of a troubled stream's bulletins alone. It reports false if there is no room for that yet.
func (s *Sender) probe(st *stream, now time.Time) bool {
	t, q := st.trouble, st.queue
	if !s.reachedElseWake(s.rateUsedUntil.Add(-rateBurst), now) {
		return false
	}
	c := s.choose(t.at, now)
	// A probe that is not expected to be answered takes no part of the window.
	outside := t.refusal == nil
	switch {
	case c == nil, t.overtaken && c.overtakenProbes >= maxOvertakenProbes:
		return false
	case outside && !s.hasRoomOutsideWindow(c), !outside && !s.hasRoom(turn{connection: c, live: true}):
		return false
	}
	if !st.connection.isOpen() {
		t.trial.cancel() // the far side may have changed since the last probe
	}
	it, found, err := q.cursor.Peek(&st.aside, t.trial.position)
	if err != nil {
		t.refusal, t.probeAt = fmt.Errorf("the spool cannot be read: %w", err), now.Add(t.pause.Next())
		t.reported = t.refusal
	}
	if !found {
		t.trial.position = 0
		return false
	}
	st.attempt, st.probe, st.overdue = new(plugins.Attempt), true, outside
	b := s.newBatch(q, c, now)
	if b.probe, b.overtakenProbe = true, t.overtaken; b.overtakenProbe {
		c.overtakenProbes++
	}
	sealed, _ := s.opener.Open(it.Record()) // it was opened once before, to find its stream
	s.add(b, st, it, &sealed)
	s.dispatch(b, 0)
	return true
}

// Retry ends every pause after a failure, as when the config has been reloaded.
func (s *Sender) Retry() {
	s.retrying.Wake()
	s.retry.Store(true)
	s.inbox.signal()
}

const filePoll = 2 * time.Second

// watchFiles has the sink's password and certificate files watched for the length of the longest pause.
func (s *Sender) watchFiles() { plugins.Wake(s.wasRefused) }

// reconnectOnNewFiles tries again at once when a password or certificate file changes after a refusal.
func (s *Sender) reconnectOnNewFiles(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wasRefused:
		}
		for i := time.Duration(0); i < longestPause && plugins.Sleep(ctx, filePoll); i += filePoll {
			if !s.noteFiles() {
				continue
			}
			for _, ep := range s.endpoints {
				if c := ep.connection.Load(); c != nil {
					c.fail(errReopen)
				}
			}
			s.Retry()
		}
	}
}

// noteFiles reports whether the sink's files have changed since it was last called.
func (s *Sender) noteFiles() (changed bool) {
	hash := sha256.New()
	for _, path := range s.Config.Files {
		content, _ := os.ReadFile(path) // Open says what is wrong with a file
		hash.Write(content)
	}
	sum := string(hash.Sum(nil))
	return s.filesSum.Swap(sum) != sum
}
