package envelope

import (
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"stationgate/plugins"
	"stationgate/spool"
)

// In the export of a held bulletin, these carry the reason and the sink that gave it. So it is held
// where it is imported too, and is not taken for a damaged one there.
const heldHeader, heldByHeader = plugins.AuxPrefix + "held", plugins.AuxPrefix + "held_by"

// Export returns the envelope as listings and exports show it.
func (p *Printer) Export(s *Sealed, ticket uint64, now time.Time) plugins.Envelope {
	e := p.Print(s, ticket, now)
	e.Set(plugins.Ticket, strconv.FormatUint(ticket, 10)) // Listings are paged by this spool's numbers, not a sender's.
	if s.Held != "" {
		e.Headers = append(e.Headers, plugins.Header{Name: heldHeader, Value: s.Held})
	}
	if s.HeldBy != "" {
		e.Headers = append(e.Headers, plugins.Header{Name: heldByHeader, Value: s.HeldBy})
	}
	return e
}

// Import seals a line of an export just as if it had come through the broker, so that it is a repeat if it also
// comes that way. What was held where it was exported is held here too.
func (r *Receiver) Import(dst []Sealed, e *plugins.Envelope, now time.Time) []Sealed {
	m := plugins.Message{Body: e.Body, From: plugins.Address{Level: e.Level}}
	var held, heldBy string
	for _, h := range e.Headers {
		switch h.Name {
		case heldHeader:
			held = Text(h.Value)
		case heldByHeader:
			heldBy = h.Value
		default:
			m.Headers = append(m.Headers, h)
		}
	}
	first := len(dst)
	dst = r.Unpack(dst, &m, now)
	if s := &dst[first]; held != "" {
		if s.Held == "" && heldBy != "" {
			s.HeldBy = Text(s.Sender + "/" + heldBy)
		}
		// A fault that was found here counts before a mere refusal elsewhere.
		if there := (Labels{Held: held, HeldBy: heldBy}); s.Held == "" || there.Damaged() {
			s.Held = held
		}
		if s.Damaged() {
			s.ID = identifyReceived(s)
		}
	}
	return dst
}

// Import is the reverse of Export in the standard style. It trusts nothing in the envelope.
func Import(e *plugins.Envelope) (Sealed, error) {
	if len(e.Headers) < plugins.Fields {
		return Sealed{}, errors.New("it does not have the 22 headers")
	}
	var errs []error
	check := func(ok bool, f plugins.Field, want string) {
		if !ok {
			errs = append(errs, fmt.Errorf("%s: %.80q is not %s", f, e.Get(f), want))
		}
	}
	when := func(f plugins.Field) time.Time {
		t, err := time.Parse(plugins.TimeLayout, e.Get(f))
		check(err == nil, f, "a time such as 2027-01-01 05:30:00")
		return t
	}
	number := func(f plugins.Field, most uint64) uint64 {
		n, err := strconv.ParseUint(e.Get(f), 10, 32)
		check(err == nil && n <= most, f, fmt.Sprintf("a number from 0 to %d", most))
		return n
	}
	name := func(f plugins.Field) string {
		check(plugins.IsName(e.Get(f)), f, "letters, digits, - and _")
		return e.Get(f)
	}
	id, err := uuid.Parse(e.Get(plugins.UUID))
	check(err == nil, plugins.UUID, "a UUID")
	s := Sealed{
		Kind: e.Kind, Observed: when(plugins.OBSTime).Unix(), Timed: true,
		UUID: id, Sum: md5.Sum(e.Body), Sent: when(plugins.SendTime).UnixMilli(), Body: e.Body,
		Labels: Labels{
			Type: e.Get(plugins.Type), Station: name(plugins.IIIII), Level: e.Level, Sender: name(plugins.Sender),
			Province: name(plugins.CCCC), Receiver: Text(e.Get(plugins.Receiver)), Input: e.Input, State: name(plugins.TaskState),
			Correction: Text(e.Get(plugins.BBB)), Filename: Text(e.Get(plugins.Filename)), Path: Text(e.Get(plugins.FilePath)),
			Priority: int(number(plugins.Priority, 9)), Lifetime: time.Duration(number(plugins.LifeCycle, 1<<31)) * time.Second,
		},
	}
	check(plugins.IsDottedName(s.Type), plugins.Type, "words joined by dots")
	check(hex.EncodeToString(s.Sum[:]) == e.Get(plugins.Checksum), plugins.Checksum, "the MD5 of the body, so the export is damaged")
	if !plugins.IsName(s.Kind) || !plugins.IsName(s.Level) || !plugins.IsName(s.Input) {
		errs = append(errs, errors.New("kind, level and input must each be letters, digits, - and _"))
	}
	if len(s.Body) > plugins.MaxBulletin {
		errs = append(errs, fmt.Errorf("the body is over the limit of %s", plugins.Size(plugins.MaxBulletin)))
	}
	if raw, err := hex.DecodeString(e.Get(plugins.DataID)); err == nil && len(raw) == len(s.ID) && s.Kind != plugins.Result {
		s.ID = spool.ID(raw)
	} else {
		s.ID, s.DataID = spool.ID(id), Text(e.Get(plugins.DataID))
	}
	for _, h := range e.Headers[plugins.Fields:] {
		switch frame, ok := strings.CutPrefix(h.Name, plugins.AuxPrefix); {
		case h.Name == heldHeader:
			s.Held = Text(h.Value)
		case h.Name == heldByHeader:
			s.HeldBy = Text(s.Sender + "/" + h.Value) // a sink of that name here is another sink
		case ok && plugins.IsDottedName(frame) && len(s.Aux) < 2*maxFrames:
			s.Aux = append(s.Aux, plugins.Header{Name: frame, Value: Text(h.Value)})
		case ok:
			errs = append(errs, fmt.Errorf("%.80q: a bad name for an aux frame, or more than %d of them", h.Name, 2*maxFrames))
		}
	}
	return s, errors.Join(errs...)
}
