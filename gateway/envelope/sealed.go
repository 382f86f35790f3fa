// Package envelope turns bulletins into spool records, and those into CTS2.0 envelopes.
// A [Receiver] goes the other way: it checks a message that has an envelope, and makes a record of it.
package envelope

import (
	"bytes"
	"crypto/md5"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"stationgate/plugins"
	"stationgate/spool"
	"stationgate/spool/wire"
)

// Sealed is a bulletin with all that was decided when it was accepted. Only what belongs to one
// attempt to send it is added later, so a repeat is the same message whatever the config has become.
type Sealed struct {
	Kind     string
	ID       spool.ID
	Observed int64 // Unix seconds
	Timed    bool  // Observed is its own time; this is not stored

	UUID uuid.UUID
	Sum  [md5.Size]byte
	Sent int64 // Unix milliseconds
	Labels
	Body []byte
}

// Labels is the part of a Sealed that its neighbours in the spool mostly share.
type Labels struct {
	Type, Station, Level, Sender, Province, Receiver string
	Correction, Filename, Path, Input, State         string

	DataID       string // when it is not the ID
	Held, HeldBy string // the reason, and the sink that gave it

	Priority int
	Lifetime time.Duration
	Aux      []plugins.Header
}

// The values of TaskState for a bulletin that is not a result.
const (
	Live     = "live"
	Backfill = "backfill"
	Resend   = "resend"
)

// Unmatched is the reason for holding a sound bulletin that no sink's filter lets through.
const Unmatched = "no sink matches it"

// otherProvince starts the reason for holding a sound bulletin whose station the list has in another province.
const otherProvince = "it came from another province"

// Misplaced reports whether it is held only because of a receiver's station list, which may itself be wrong.
func (l *Labels) Misplaced() bool { return l.HeldBy == "" && strings.HasPrefix(l.Held, otherProvince) }

// Damaged reports whether it is held for a fault of its own, rather than because of a sink, the station list or this release.
func (l *Labels) Damaged() bool {
	return l.Held != "" && l.HeldBy == "" && l.Held != Unmatched && !l.Misplaced() && !l.IsLaterBundle()
}

// Release makes a held bulletin ready to be sent. A damaged one is marked for good. One that was received
// gives up its sender's Ticket, since a resend has a new one.
func (l *Labels) Release() {
	isTicket := func(h plugins.Header) bool { return h.Name == verbatim+plugins.Ticket.String() }
	if slices.ContainsFunc(l.Aux, isTicket) {
		l.Aux = slices.DeleteFunc(slices.Clone(l.Aux), isTicket)
	}
	if l.Damaged() {
		l.Aux = append([]plugins.Header{{Name: "damaged", Value: l.Held}}, l.Aux...)
	}
	l.Held, l.HeldBy = "", ""
}

func (l *Labels) texts() [14]*string {
	return [...]*string{
		&l.Type, &l.Station, &l.Level, &l.Sender, &l.Province, &l.Receiver,
		&l.Correction, &l.Filename, &l.Path, &l.Input, &l.State, &l.DataID, &l.Held, &l.HeldBy,
	}
}

func (l *Labels) append(p []byte) []byte {
	for _, text := range l.texts() {
		p = wire.AppendString(p, *text)
	}
	p = binary.AppendUvarint(append(p, byte(l.Priority)), uint64(l.Lifetime/time.Millisecond))
	p = binary.AppendUvarint(p, uint64(len(l.Aux)))
	for _, frame := range l.Aux {
		p = wire.AppendString(wire.AppendString(p, frame.Name), frame.Value)
	}
	return p
}

// Record returns the spool's form of it, whose Data is appended to arena. It shares the body.
func (s *Sealed) Record(arena *[]byte, sinks []string) spool.Record {
	p := append(append(*arena, s.UUID[:]...), s.Sum[:]...)
	p = s.append(binary.AppendVarint(p, s.Sent))
	data := p[len(*arena):]
	*arena = p
	return spool.Record{Kind: s.Kind, Sinks: sinks, ID: s.ID, Time: s.Observed, Unique: s.Timed, Data: data, More: s.Body}
}

// Opener reads records. It is for one goroutine.
type Opener struct {
	encoded []byte // the last record's labels, which the next most likely repeats
	labels  Labels
}

// Open reads a record that has been through the spool. The body is not copied, and Aux must not be changed in place.
func (o *Opener) Open(rec spool.Record) (Sealed, error) {
	r := wire.Reader{Rest: rec.Data}
	s := Sealed{Kind: rec.Kind, ID: rec.ID, Observed: rec.Time}
	s.UUID, s.Sum, s.Sent = uuid.UUID(r.Next(len(s.UUID))), [md5.Size]byte(r.Next(md5.Size)), r.Int()
	if len(o.encoded) > 0 && bytes.HasPrefix(r.Rest, o.encoded) {
		r.Next(len(o.encoded))
	} else {
		o.readLabels(&r)
	}
	s.Labels, s.Body = o.labels, r.Rest
	return s, r.Err
}

func (o *Opener) readLabels(r *wire.Reader) {
	start, l := r.Rest, &o.labels
	for _, text := range l.texts() {
		if read := r.Bytes(); string(read) != *text { // At a receiver some labels differ each time, but most do not.
			*text = string(read)
		}
	}
	l.Priority, l.Lifetime = int(r.Next(1)[0]), time.Duration(r.Uint())*time.Millisecond
	l.Aux = make([]plugins.Header, r.Count())
	for i := range l.Aux {
		l.Aux[i] = plugins.Header{Name: string(r.Bytes()), Value: string(r.Bytes())}
	}
	if o.encoded = o.encoded[:0]; r.Err == nil {
		o.encoded = append(o.encoded, start[:len(start)-len(r.Rest)]...)
	}
}
