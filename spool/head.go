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

	// These are the indexes that have been settled, and those of them that were given up, since the whole head was last saved.
	newlySettled, newlyGivenUp spans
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
		q.newlySettled.add(r)
		if outcome == GivenUp {
			q.givenUp.add(r)
			q.newlyGivenUp.add(r)
		}
	}
	return owed.count()
}

type counters struct {
	seq                      uint64 // the next record's
	dropped, lost, discarded int64  // see Usage
}

// head is the part of the spool that changes in place. Each commit saves it, whole or in part.
type head struct {
	counters
	entries uint32 // in the segment that holds this head
	queues  map[Queue]*queue
	// A partial head has, in the place of each queue's owed and givenUp, its newlySettled and newlyGivenUp.
	partial bool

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
		if p = binary.AppendUvarint(name.append(p), q.tail); h.partial {
			p = q.newlyGivenUp.append(q.newlySettled.append(p))
		} else {
			p = q.givenUp.append(q.owed.append(p))
		}
	}
	return binary.AppendUvarint(p, uint64(h.discarded))
}

// encode returns an entry that is yet to be sealed. Elapsed is the time since the head was resumed.
func (h *head) encode(entries uint32, elapsed time.Duration, partial bool) []byte {
	now := *h
	now.entries, now.age, now.uptime, now.partial = entries, h.age+elapsed, h.uptime+elapsed, partial
	return now.append(newEntry(512))
}

func decodeHead(payload []byte) (*head, error) {
	r := wire.Reader{Rest: payload}
	h := &head{queues: map[Queue]*queue{}}
	h.seq, h.entries, h.dropped, h.lost = r.Uint(), uint32(r.Uint()), int64(r.Uint()), int64(r.Uint())
	h.age, h.uptime, h.boot = time.Duration(r.Uint()), time.Duration(r.Uint()), r.Text()
	for range r.Count() {
		name := readQueue(&r)
		h.queues[name] = &queue{tail: r.Uint(), owed: readSpans(&r), givenUp: readSpans(&r)}
	}
	if len(r.Rest) > 0 { // The first release did not write this.
		h.discarded = int64(r.Uint())
	}
	return h, r.Err
}

// after returns the whole head that a decoded one stands for, given an earlier whole one. If that is
// older than it should be, some settled records are owed again, and none is lost.
func (h *head) after(earlier *head) *head {
	if !h.partial || earlier == nil {
		return h
	}
	for name, changes := range h.queues {
		q := earlier.queue(name)
		q.extend(changes.tail)
		q.settle(changes.givenUp, GivenUp)
		q.settle(changes.owed, Delivered)
	}
	h.queues, h.partial = earlier.queues, false
	return h
}

// A head with more spans than this is saved in part, until as many have changed. Each takes some three bytes.
const manySpans = 1024

// isWorthSavingInPart reports whether the head is large, and little of it has changed.
func (h *head) isWorthSavingInPart() bool {
	var all, changed int
	for _, q := range h.queues {
		all, changed = all+len(q.owed)+len(q.givenUp), changed+len(q.newlySettled)+len(q.newlyGivenUp)
	}
	return all > manySpans+len(h.queues) && changed <= manySpans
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
