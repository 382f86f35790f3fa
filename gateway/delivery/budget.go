package delivery

import (
	"sync"
	"time"
)

const (
	budgetBytes = 16 << 20
	// Bytes count against the budget for between one and two periods. So a sink that is slow or
	// stuck holds up the others for no longer than that. Its own window then limits it.
	budgetPeriod = time.Second
)

// budget limits the bytes that are in flight to all sinks together, so that memory does not grow
// with their number. Its zero value is ready for use.
type budget struct {
	mu     sync.Mutex
	period int64     // counts the periods
	ends   time.Time // of this period
	used   [2]int    // by the batches of this period and of the one before, each at its period modulo 2
	freed  chan struct{}
}

// charge is what one batch has taken from the budget.
type charge struct {
	period int64
	bytes  int
}

// left returns how many bytes may be taken. If none may, there is more once freed is closed or retry has come.
func (b *budget) left() (bytes int, freed <-chan struct{}, retry time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes = b.leftNow(); bytes <= 0 && b.freed == nil {
		b.freed = make(chan struct{})
	}
	return bytes, b.freed, b.ends
}

func (b *budget) leftNow() int {
	for now, i := time.Now(), 0; i < len(b.used) && !now.Before(b.ends); i++ {
		b.period++
		b.used[b.period%2], b.ends = 0, later(b.ends, now.Add(-budgetPeriod)).Add(budgetPeriod)
	}
	return budgetBytes - b.used[0] - b.used[1]
}

// take charges bytes to c. Unless it is forced, it refuses when nothing is left.
func (b *budget) take(c *charge, bytes int, force bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.leftNow() <= 0 && !force {
		return false
	}
	*c = charge{b.period, bytes}
	b.used[b.period%2] += bytes
	return true
}

// give returns a charge.
func (b *budget) give(c charge) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.period >= b.period-1 {
		b.used[c.period%2] -= c.bytes
	}
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
