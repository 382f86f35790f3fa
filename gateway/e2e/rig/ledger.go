package rig

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"
)

// Ledger compares what was handed to a gateway with what one sink received. It tells bulletins apart by
// their bodies, so no two may be equal. Its zero value is ready, and safe for concurrent use.
type Ledger struct {
	mu      sync.Mutex
	entries map[[sha256.Size]byte]*entry
	owners  map[string]*entry // by UUID
	newest  map[string]int    // by stream, the highest place that has arrived
	tally   Tally
	wrongs  []error
}

type entry struct {
	stream, label, uuid string
	place               int
	accepted, arrived   bool
}

// Tally is a Ledger's account. Arrived counts each bulletin once.
type Tally struct {
	Offered, Accepted, Arrived int
	Missing                    int // accepted, and not yet arrived
	Repeats                    int
	Damaged                    int // bodies that nobody handed in
	Reordered                  int // first came after a later bulletin of their stream
	WrongUUID                  int // had none, another's, or a new one on a repeat
}

// Offer records a bulletin before it is handed in. It may arrive from now on, but need not.
// The bulletins of a stream must first arrive in the order of their offers; the stream "" has no order.
func (l *Ledger) Offer(stream string, body []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.offer(stream, body)
}

func (l *Ledger) offer(stream string, body []byte) *entry {
	if l.entries == nil {
		l.entries, l.owners, l.newest = map[[sha256.Size]byte]*entry{}, map[string]*entry{}, map[string]int{}
	}
	key := sha256.Sum256(body)
	if l.entries[key] == nil {
		l.tally.Offered++
		l.entries[key] = &entry{stream: stream, label: label(body), place: l.tally.Offered}
	}
	return l.entries[key]
}

func label(body []byte) string { return fmt.Sprintf("%.70q", body) }

// Expect records a bulletin that must arrive, offered before or not.
func (l *Ledger) Expect(stream string, body []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.offer(stream, body); !e.accepted {
		e.accepted = true
		l.tally.Accepted++
		if !e.arrived {
			l.tally.Missing++
		}
	}
}

// Arrived records what the far side received.
func (l *Ledger) Arrived(uuid string, body []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch e := l.entries[sha256.Sum256(body)]; {
	case e == nil:
		l.wrong(&l.tally.Damaged, "%s arrived, but was never handed in", label(body))
	case e.arrived:
		l.tally.Repeats++
		if uuid != e.uuid {
			l.wrong(&l.tally.WrongUUID, "%s came as %s, and again as %s", e.label, e.uuid, uuid)
		}
	default:
		l.firstArrival(e, uuid)
	}
}

func (l *Ledger) firstArrival(e *entry, uuid string) {
	if uuid == "" || l.owners[uuid] != nil {
		l.wrong(&l.tally.WrongUUID, "%s has the UUID %q, which is not its own", e.label, uuid)
	}
	if e.stream != "" && e.place < l.newest[e.stream] {
		l.wrong(&l.tally.Reordered, "%s, offer %d, came after offer %d", e.label, e.place, l.newest[e.stream])
	}
	e.arrived, e.uuid, l.owners[uuid], l.newest[e.stream] = true, uuid, e, max(e.place, l.newest[e.stream])
	l.tally.Arrived++
	if e.accepted {
		l.tally.Missing--
	}
}

// examples is how many faults a report spells out.
const examples = 8

func (l *Ledger) wrong(count *int, format string, args ...any) {
	*count++
	if len(l.wrongs) < examples {
		l.wrongs = append(l.wrongs, fmt.Errorf(format, args...))
	}
}

// Tally returns the account so far.
func (l *Ledger) Tally() Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tally
}

// Err describes what is missing, damaged, out of order or wrongly named. Repeats are no error.
func (l *Ledger) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	errs := append([]error(nil), l.wrongs...)
	for _, e := range l.entries {
		if e.accepted && !e.arrived && len(errs) < 2*examples {
			errs = append(errs, fmt.Errorf("%s, offer %d, was accepted and has not arrived", e.label, e.place))
		}
	}
	if len(errs) == 0 {
		return nil
	}
	return fmt.Errorf("the ledger does not balance: %+v\n%w", l.tally, errors.Join(errs...))
}

// Settle waits until nothing is missing, for as long as bulletins keep arriving and then for Patience
// more. It fails the test unless the ledger then balances.
func (l *Ledger) Settle(t testing.TB) Tally {
	t.Helper()
	for last, since := l.Tally(), time.Now(); last.Missing > 0 && time.Since(since) < Patience; time.Sleep(5 * time.Millisecond) {
		if now := l.Tally(); now.Arrived != last.Arrived {
			last, since = now, time.Now()
		}
	}
	Must(t, l.Err())
	return l.Tally()
}
