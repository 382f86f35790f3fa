package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// limitGarbage keeps a soft memory limit in step with the heap, unless GOMEMLIMIT sets one.
//
// By default Go lets the heap double between collections. But only data with pointers makes a collection
// slow, and the bodies of bulletins have none. So the room for garbage follows the data with pointers, such
// as the backlog of a large folder, and doubles only a very large heap.
//
// A receiver makes garbage far faster than a station, and has memory to spare, so it is given more room.
func limitGarbage(isReceiver bool) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	live, withPointers := int64(heap[0].Value.Uint64()), int64(heap[1].Value.Uint64())
	const least, overhead = 28 << 20, 12 << 20 // The overhead is the runtime's own memory, and a few MiB of garbage.
	limit := max(least, live+overhead, 2*live-80<<20) + withPointers
	if isReceiver {
		debug.SetGCPercent(400)
		limit = max(limit, 128<<20)
	}
	debug.SetMemoryLimit(limit)
	runtime.AddCleanup(new(*int), func(struct{}) { limitGarbage(isReceiver) }, struct{}{}) // It runs after the next collection.
}
