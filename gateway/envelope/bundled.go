package envelope

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"stationgate/plugins"
)

// Unbundler receives the bulletins of one bundle, each as Unpack would have received it singly.
//
// A bulletin whose labels are new has its envelope printed, and goes through Unpack. Those that follow with the
// same labels would pass the same checks, so they are copies of it, with their own ids, times and bodies.
type Unbundler struct {
	receiver *Receiver
	message  *plugins.Message
	now      time.Time

	sent, received Sealed // the last bulletin that went through Unpack, before and after
	isModel        bool   // others may be copies of it
}

// Unbundler returns an unbundler for the bundle that came in m.
func (r *Receiver) Unbundler(m *plugins.Message, now time.Time) *Unbundler {
	return &Unbundler{receiver: r, message: m, now: now}
}

// Append appends a bulletin as it is received. ticket is the one that its sender gave it.
func (u *Unbundler) Append(dst []Sealed, sent *Sealed, ticket uint64) []Sealed {
	if u.isModel && sameLabels(sent, &u.sent) && isOrdinary(sent) {
		return append(dst, u.copyModel(sent, ticket))
	}
	e := NewPrinter(Style{}).Print(sent, ticket, u.now)
	dst = u.receiver.Unpack(dst, &plugins.Message{Headers: e.Headers, Body: e.Body, Key: u.message.Key, From: u.message.From}, u.now)
	u.sent, u.received = *sent, dst[len(dst)-1]
	u.isModel = u.received.Held == "" && isOrdinary(sent) && !slices.ContainsFunc(sent.Aux, replacesField)
	return dst
}

func (u *Unbundler) copyModel(sent *Sealed, ticket uint64) Sealed {
	s := u.received
	s.UUID, s.Sum, s.Observed, s.Sent, s.Body = sent.UUID, sent.Sum, sent.Observed, sent.Sent, sent.Body
	if sent.DataID == "" {
		s.DataID = hex.EncodeToString(sent.ID[:])
	}
	if sent.Filename == "" {
		s.Filename = Text(makeFilename(sent, time.Unix(sent.Observed, 0).UTC().Format("20060102150405")))
	}
	s.Aux = slices.Clone(s.Aux)
	s.Aux[slices.IndexFunc(s.Aux, func(h plugins.Header) bool { return h.Name == verbatim+"Ticket" })].Value = strconv.FormatUint(ticket, 10)
	return u.receiver.admit(s, u.message)
}

func sameLabels(a, b *Sealed) bool {
	textsA, textsB := a.texts(), b.texts()
	return a.Kind == b.Kind && a.Priority == b.Priority && a.Lifetime == b.Lifetime && slices.Equal(a.Aux, b.Aux) &&
		slices.EqualFunc(textsA[:], textsB[:], func(a, b *string) bool { return *a == *b })
}

// isOrdinary reports whether a bulletin's size and times are such that Unpack finds no fault with them.
func isOrdinary(s *Sealed) bool {
	const year10000 = 253402300800
	return len(s.Body) <= plugins.MaxBulletin && min(s.Observed, s.Sent) >= 0 && max(s.Observed, s.Sent/1000) < year10000
}

func replacesField(h plugins.Header) bool {
	name, isVerbatim := strings.CutPrefix(h.Name, verbatim)
	_, isField := plugins.FieldNamed(name)
	return isVerbatim && isField
}

// HoldBundle appends a message that holds a bundle which cannot be read, as it came.
func (r *Receiver) HoldBundle(dst []Sealed, m *plugins.Message, why error, now time.Time) []Sealed {
	before := len(dst)
	dst = r.Unpack(dst, m, now)
	for i := before; i < len(dst); i++ {
		s := &dst[i]
		if len(dst) == before+1 { // Pieces keep the reason that numbers them.
			s.Held = Text("its bundle cannot be unpacked: " + why.Error())
		}
		if from := m.From; plugins.IsName(from.Station) && plugins.IsName(cmp.Or(from.Province, Unknown)) {
			s.Station, s.Province = from.Station, cmp.Or(from.Province, Unknown)
		}
	}
	return dst
}
