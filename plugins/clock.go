package plugins

import (
	"context"
	"time"
)

// ClockIsSet reports whether the PC's clock gives a time at which this program can be running: from
// 2026 through 2089. Nothing may be dated by a clock that is not set.
func ClockIsSet(now time.Time) bool {
	const year2026, year2090 = 1767225600, 3786912000
	return now.Unix() >= year2026 && now.Unix() < year2090
}

// Sleep waits for d and returns true. It returns false as soon as ctx ends.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
