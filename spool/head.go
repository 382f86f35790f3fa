package spool

import (
	"encoding/binary"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"stationgate/spool/wire"
)

// Queue names the records of one kind that are owed to one sink.
type Queue struct{ Sink, Kind string }

// Held is the sink of records that wait for an operator. No configured sink can have this name.
const Held = "!held"

type queue struct {
	tail    uint64 // the next record's index
	owed    spans
	givenUp spans // settled, but not delivered
}

// extend makes the indexes from the tail up to a new tail owed.
func (q *queue) extend(tail uint64) {
	q.owed.add(span{q.tail, tail})
	q.tail = max(q.tail, tail)
}

// settle returns how many of the indexes were owed.
func (q *queue) settle(indexes spans, outcome Outcome) int64 {
	owed := q.owed.within(indexes)
	for _, r := range owed {
		q.owed.remove(r)
		if outcome == GivenUp {
			q.givenUp.add(r)
		}
	}
	return owed.count()
}

type counters struct {
	seq                      uint64 // the next record's
	dropped, lost, discarded int64  // see Usage
}

// head is the part of the spool that changes in place. Each commit rewrites it.
type head struct {
	counters
	entries uint32 // in the segment that holds this head
	queues  map[Queue]*queue

	age    time.Duration
	boot   string        // the kernel's id of this boot
	uptime time.Duration // of that boot
}

func (h *head) queue(q Queue) *queue {
	if h.queues[q] == nil {
		h.queues[q] = &queue{}
	}
	return h.queues[q]
}

func (h *head) append(p []byte) []byte {
	for _, v := range []uint64{h.seq, uint64(h.entries), uint64(h.dropped), uint64(h.lost), uint64(h.age), uint64(h.uptime)} {
		p = binary.AppendUvarint(p, v)
	}
	p = binary.AppendUvarint(wire.AppendString(p, h.boot), uint64(len(h.queues)))
	for name, q := range h.queues {
		p = q.givenUp.append(q.owed.append(binary.AppendUvarint(name.append(p), q.tail)))
	}
	return binary.AppendUvarint(p, uint64(h.discarded))
}

func decodeHead(payload []byte) (*head, error) {
	r := wire.Reader{Rest: payload}
	h := &head{queues: map[Queue]*queue{}}
	h.seq, h.entries, h.dropped, h.lost = r.Uint(), uint32(r.Uint()), int64(r.Uint()), int64(r.Uint())
	h.age, h.uptime, h.boot = time.Duration(r.Uint()), time.Duration(r.Uint()), r.Text()
	for range r.Count() {
		name := readQueue(&r)
		h.queues[name] = &queue{r.Uint(), readSpans(&r), readSpans(&r)}
	}
	if len(r.Rest) > 0 { // The first release did not write this.
		h.discarded = int64(r.Uint())
	}
	return h, r.Err
}

func (q Queue) append(p []byte) []byte {
	return wire.AppendString(wire.AppendString(p, q.Sink), q.Kind)
}

func readQueue(r *wire.Reader) Queue { return Queue{r.Text(), r.Text()} }

// resume moves the head's clock to now. Time with the daemon stopped counts only within one boot,
// where the kernel's uptime measures it.
func (h *head) resume() {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, no such time counts
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every supported kernel has it
	uptime := time.Duration(now.Nano())
	if len(boot) > 0 && string(boot) == h.boot {
		h.age += max(0, uptime-h.uptime)
	}
	h.boot, h.uptime = string(boot), uptime
}
