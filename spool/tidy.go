package spool

import "time"

const (
	// A settled record is saved with the next commit, or after this long, or once there are many.
	saveDelay, saveCount = 500 * time.Millisecond, 4096
	// Retention is looked at this often even if nothing happens.
	tidyEvery = time.Hour
)

// saveSoon needs mu.
func (s *Spool) saveSoon() {
	switch {
	// In a bulk the next commit is near, and one of its own would cost a slow card a quarter of its rate.
	case s.unsaved >= saveCount && !s.saveFailed && time.Since(s.lastBulk) > saveDelay:
		s.tidySoon()
	case s.unsaved > 0:
		s.tidyIn(saveDelay)
	}
}

// tidySoon needs mu.
func (s *Spool) tidySoon() { s.tidyIn(0) }

// tidyIn makes sure that tidy runs within the given time. It needs mu.
func (s *Spool) tidyIn(delay time.Duration) {
	if at := time.Now().Add(delay); s.timer != nil && (s.tidyAt.IsZero() || at.Before(s.tidyAt)) {
		s.tidyAt = at
		s.timer.Reset(delay)
	}
}

// tidy is the spool's only background work. It saves the head, retires files that have failed, and
// applies retention.
func (s *Spool) tidy() {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed {
		return
	}
	s.mu.Lock()
	s.tidyAt = time.Time{}
	if s.warm.trim(s.Age()); s.warm.bytes > 0 {
		s.tidyIn(recentFor)
	}
	age, keep := s.Age(), s.limits.Keep
	// Retention deletes whole segments, so none may span much more than a day.
	spent := s.active != nil && (s.active.suspect || (s.active.records > 0 && age-s.active.oldest > 24*time.Hour))
	s.mu.Unlock()

	if spent {
		s.finish()
	}
	err := s.mendState()
	if err == nil {
		err = s.commit(nil)
	}
	if isNoSpace(err) {
		s.makeRoom(minSegment)
	}
	if err == nil {
		s.layBallast()
	}
	s.reclaim(func(seg *segment) bool {
		if !seg.folded && seg.size < minSegment*4 && (seg.records == 0 || age-seg.oldest < tidyEvery) {
			return false // not worth the writes that it would take
		}
		// While there is room, held records are copied only for a fair gain. The active segment would
		// be copied again and again, so it must gain more.
		_, held := s.owedIn(seg)
		worthwhile := held*4 <= seg.records || (seg != s.active && held*4 <= seg.records*3)
		return seg.records == 0 || (age-seg.newest >= keep && worthwhile)
	}, func() bool { return false })

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.saveFailed = err != nil; s.saveFailed {
		s.tidyIn(time.Second)
	}
	s.tidyIn(min(tidyEvery, max(keep, time.Second)+saveDelay))
}
