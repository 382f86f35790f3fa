package spool

import (
	"sync"
	"time"
)

// Retention is looked at this often even if nothing happens.
const maintainEvery = time.Hour

// schedule is the timer that runs the writer's maintain.
type schedule struct {
	timer *time.Timer

	mu sync.Mutex
	at time.Time // when the timer was last set to fire
}

// within makes sure that the timer fires within the given time.
func (s *schedule) within(delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := time.Now().Add(delay); s.at.IsZero() || at.Before(s.at) {
		s.at = at
		s.timer.Reset(delay)
	}
}

// fired lets the timer be set again.
func (s *schedule) fired() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.at = time.Time{}
}

// maintain is the spool's only background work. It saves the head, replaces files that have failed, and
// applies retention.
func (w *writer) maintain() {
	if w.closed {
		return
	}
	w.maintenance.fired()
	age, keep := w.queues.Age(), w.space.limits.Load().Keep
	// Retention deletes whole segments, so none may cover much more than a day.
	if seg := w.active; seg != nil && (seg.failed.Load() || (seg.records > 0 && age-seg.oldest > 24*time.Hour)) {
		w.finish()
	}
	err := w.mendState()
	if err == nil {
		err = w.commit(nil)
	}
	if isNoSpace(err) {
		w.makeRoom(minSegment)
	}
	if err == nil {
		w.makeBallast()
	}
	for _, s := range w.choose(func(s segmentStatus) bool {
		if s.seg.id > w.checkpointed && s.size < minSegment*4 && (s.records == 0 || age-s.oldest < maintainEvery) {
			return false // It is not worth the writes that it would take.
		}
		// While there is room, held records are copied only for a fair gain. The active segment would
		// be copied again and again, so it must gain more.
		worthwhile := s.held*4 <= s.records || (s.seg != w.active && s.held*4 <= s.records*3)
		return w.isDelivered(s) && (s.records == 0 || (age-s.newest >= keep && worthwhile))
	}) {
		w.retire(s, nil)
	}
	if err != nil {
		w.queues.postponeSave()
		w.maintenance.within(time.Second)
	}
	w.maintenance.within(min(maintainEvery, max(keep, time.Second)+saveDelay))
}
