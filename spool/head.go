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

// head is all that changes in place. Each commit rewrites it.
type head struct {
	seq       uint64 // the next record's
	entries   uint32 // in the segment that holds this head
	dropped   int64
	lost      int64
	discarded int64 // it is encoded last, and the first release left it out
	queues    map[Queue]*queue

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
	h := &head{
		seq: r.Uint(), entries: uint32(r.Uint()), dropped: int64(r.Uint()), lost: int64(r.Uint()),
		age: time.Duration(r.Uint()), uptime: time.Duration(r.Uint()), boot: r.Text(), queues: map[Queue]*queue{},
	}
	for range r.Count() {
		name := readQueue(&r)
		h.queues[name] = &queue{r.Uint(), readSpans(&r), readSpans(&r)}
	}
	if len(r.Rest) > 0 {
		h.discarded = int64(r.Uint())
	}
	return h, r.Err
}

func (q Queue) append(p []byte) []byte {
	return wire.AppendString(wire.AppendString(p, q.Sink), q.Kind)
}

func readQueue(r *wire.Reader) Queue { return Queue{r.Text(), r.Text()} }

// resume moves the head's clock to now. Time with the daemon stopped counts only within one boot,
// where the kernel vouches for it.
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
