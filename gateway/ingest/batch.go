package ingest

import (
	"slices"

	"stationgate/gateway/envelope"
	"stationgate/spool"
)

// Receipt says what became of bulletins that were handed in.
type Receipt struct {
	Accepted int `json:"accepted"` // owed to sinks
	Repeats  int `json:"repeats"`  // already stored, and left out
	Held     int `json:"held"`
}

// Batch gathers sealed bulletins for one commit. Its zero value is empty. It shares their bodies.
type Batch struct {
	spool.Batch
	labels []byte   // the records' encoded labels, one after the other
	sinks  []string // of the last record, which the next most likely shares
	lookup []string

	admitted []envelope.Sealed
}

var heldSinks = []string{spool.Held}

// Add adds a bulletin that is owed to these sinks.
func (b *Batch) Add(s *envelope.Sealed, sinks []string) {
	b.Records = append(b.Records, s.Record(&b.labels, sinks))
}

// route adds a bulletin for the sinks that match it. One that none matches is held, unless it is
// a result or report that nobody has asked for, which is left out.
func (b *Batch) route(routes *Routes, s *envelope.Sealed) {
	if s.Held == "" {
		if b.lookup = routes.SinksFor(b.lookup[:0], s, ""); len(b.lookup) == 0 {
			if routes.Unrequested(s) {
				return
			}
			s.Held = envelope.Unmatched
		}
	}
	if s.Held != "" {
		b.Add(s, heldSinks)
		return
	}
	if !slices.Equal(b.lookup, b.sinks) {
		b.sinks = slices.Clone(b.lookup)
	}
	b.Add(s, b.sinks)
}

// receipt counts a batch that has been committed.
func (b *Batch) receipt() (r Receipt) {
	for i := range b.Records {
		switch rec := &b.Records[i]; {
		case rec.Repeat:
			r.Repeats++
		case rec.Sinks[0] == spool.Held:
			r.Held++
		default:
			r.Accepted++
		}
	}
	return r
}
