package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// limitGarbage keeps a soft memory limit in step with the heap, unless GOMEMLIMIT sets one.
//
// By default Go lets the heap double between collections, so a few large bulletins cost twice their size.
// They hold no pointers, which makes collecting sooner cheap. What makes a collection dear is data with
// pointers, such as the index of a large folder, so the limit rises with that, and with a very large heap.
func limitGarbage() {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	live, withPointers := int64(heap[0].Value.Uint64()), int64(heap[1].Value.Uint64())
	debug.SetMemoryLimit(max(48<<20, 2*live-80<<20) + 4*withPointers)
	runtime.AddCleanup(new(*int), func(struct{}) { limitGarbage() }, struct{}{}) // It runs after the next collection.
}
