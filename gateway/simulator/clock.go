package simulator

import (
	"sync"
	"time"
)

// Clock is simulated time. It is safe for concurrent use.
type Clock struct {
	mu    sync.Mutex
	shown time.Time // the simulated time when it was last changed
	at    time.Time // the real time of that change
	speed float64
	sets  int
	moved chan struct{} // closed at the next Set, Step or SetSpeed
}

// NewClock returns a clock that reads start and runs at speed times real time. At speed 0 it stands still.
func NewClock(start time.Time, speed float64) *Clock {
	return &Clock{shown: start.Round(0), at: time.Now(), speed: speed, moved: make(chan struct{})}
}

// Now reads the clock.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.read(time.Now())
}

// Set jumps to a time. The minutes in between are in a device's history, but are not pushed.
func (c *Clock) Set(t time.Time) { c.move(func() { c.shown = t.Round(0); c.sets++ }) }

// Step lets d pass at once. Every minute in between is pushed.
func (c *Clock) Step(d time.Duration) { c.move(func() { c.shown = c.shown.Add(d) }) }

// SetSpeed changes the speed from now on.
func (c *Clock) SetSpeed(speed float64) { c.move(func() { c.speed = speed }) }

func (c *Clock) move(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.shown, c.at = c.read(now), now
	change()
	close(c.moved)
	c.moved = make(chan struct{})
}

func (c *Clock) read(now time.Time) time.Time {
	return c.shown.Add(time.Duration(float64(now.Sub(c.at)) * c.speed))
}

// minutes walks through the minutes of a clock that is off by some offset, missing none
// unless the clock is set or the offset changes.
type minutes struct {
	clock  *Clock
	last   time.Time
	offset time.Duration
	sets   int
}

func (m *minutes) restart(offset time.Duration) {
	m.clock.mu.Lock()
	defer m.clock.mu.Unlock()
	m.last = m.clock.read(time.Now()).Add(offset).Truncate(time.Minute)
	m.offset, m.sets = offset, m.clock.sets
}

// next returns the next minute, if it has begun.
func (m *minutes) next(offset time.Duration) (time.Time, bool) {
	m.clock.mu.Lock()
	now, sets := m.clock.read(time.Now()), m.clock.sets
	m.clock.mu.Unlock()
	if sets != m.sets || offset != m.offset {
		m.restart(offset)
		return m.last, false
	}
	if now.Add(offset).Sub(m.last) < time.Minute {
		return m.last, false
	}
	m.last = m.last.Add(time.Minute)
	return m.last, true
}

// wakeups returns two channels, one of which is ready when next is worth calling again.
func (m *minutes) wakeups() (timer <-chan time.Time, moved <-chan struct{}) {
	c := m.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	left := m.last.Add(time.Minute - m.offset).Sub(c.read(time.Now()))
	switch {
	case left <= 0 || c.sets != m.sets:
		timer = time.After(0)
	case c.speed > 0:
		timer = time.After(time.Duration(float64(left) / c.speed))
	}
	return timer, c.moved
}
