package plugins

import (
	"context"
	"time"
)

// Sleep waits for d and returns true. It returns false as soon as ctx ends.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
