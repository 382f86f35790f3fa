package delivery

import (
	"testing"
	"time"
)

func TestABrokersSlowStartDoesNotLeaveTheWindowWide(t *testing.T) {
	w := newWindow(1)
	for range 5 {
		w.answered(w.bytes, w.bytes, 300*time.Millisecond)
	}
	if w.bytes != maxWindow {
		t.Fatalf("a long, fast link has a window of %d", w.bytes)
	}
	if w.answered(maxQueue, batchBytes, 10*time.Millisecond); w.bytes != maxQueue {
		t.Fatalf("once it turns out to be short, its window is %d", w.bytes)
	}
}
