package envelope

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/klauspost/compress/gzip"

	"stationgate/gateway/config"
	"stationgate/gateway/stationlist"
	"stationgate/plugins"
	"stationgate/spool"
	"stationgate/spool/wire"
)

// Unknown is the station and the province of a held message that does not name its own.
const Unknown = "unknown"

// laterBundle starts the reason for holding a bundle whose version is too late. Later releases look for these words.
const laterBundle = "its bundle cannot be unpacked: it is of a later version"

// IsLaterBundle reports whether it is a whole bundle, held because the release that received it could not read it.
func (l *Labels) IsLaterBundle() bool {
	return l.HeldBy == "" && strings.HasPrefix(l.Held, laterBundle)
}

// recoverable has the starts of the reasons for which a receiver holds a message whose body may well be sound.
var recoverable = []string{"it is mislabelled", "the message has no envelope", "its envelope is damaged", "the message is over the limit"}

// Expendable reports whether it may be deleted when there is no other room.
func (l *Labels) Expendable() bool {
	return l.Damaged() && !slices.ContainsFunc(recoverable, func(start string) bool { return strings.HasPrefix(l.Held, start) })
}

// Receiver seals the messages of one input, which already have envelopes. It is for one goroutine.
type Receiver struct {
	config   *config.Config
	input    string
	stations map[string]stationlist.Station
	kinds    map[string]string // by Type
	layout   string            // of the site's times, for package time
	unzipper gzip.Reader
}

// NewReceiver returns a receiver for one input's messages.
func NewReceiver(cfg *config.Config, input string) *Receiver {
	r := &Receiver{config: cfg, input: input, stations: cfg.Inputs[input].Stations, kinds: map[string]string{}, layout: GoLayout(cfg.Envelope.TimeLayout)}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(cfg.Kinds))) {
		r.kinds[cfg.Kinds[name].Type], r.kinds[cfg.Kinds[name].BUFRType] = name, name
	}
	delete(r.kinds, "")
	return r
}

// Unpack appends the bulletins of a message to dst. It never fails and drops nothing: what must not be
// forwarded comes back with Held set. The bulletins may share the message's body.
func (r *Receiver) Unpack(dst []Sealed, m *plugins.Message, now time.Time) []Sealed {
	h := sortHeaders(m.Headers)
	s, fault := r.read(&h, now)
	body, err := r.decode(m)
	if s.Body, s.Sum = body, md5.Sum(body); fault == "" && err != nil {
		fault = err.Error()
	}
	if s.Held = cmp.Or(fault, h.checkBody(&s)); len(body) <= plugins.MaxBulletin {
		return append(dst, r.admit(s, m))
	}
	// It cannot be left with the broker, where it would block the rest, so it is held in pieces that the spool takes.
	n, pieces := 0, (len(body)+plugins.MaxBulletin-1)/plugins.MaxBulletin
	for piece := range slices.Chunk(body, plugins.MaxBulletin) {
		n++
		s.Body, s.Sum, s.UUID = piece, md5.Sum(piece), uuid.NewMD5(s.UUID, []byte{byte(n)})
		s.Held = fmt.Sprintf("the message is over the limit of %s: this is piece %d of %d", plugins.Size(plugins.MaxBulletin), n, pieces)
		dst = append(dst, r.admit(s, m))
	}
	return dst
}

// decode undoes the message's content encoding. After an error it returns the body as it came.
func (r *Receiver) decode(m *plugins.Message) ([]byte, error) {
	// Some clients put a character set here, so any other encoding is left to the checksum.
	if !strings.EqualFold(m.Encoding, "gzip") {
		return m.Body, nil
	}
	var body []byte
	err := r.unzipper.Reset(bytes.NewReader(m.Body))
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(&r.unzipper, plugins.MaxBulletin+1))
	}
	switch {
	case err != nil:
		return m.Body, fmt.Errorf("the message cannot be unzipped: %w", err)
	case len(body) > plugins.MaxBulletin:
		return m.Body, errors.New("the message is over the limit of " + plugins.Size(plugins.MaxBulletin).String() + " when unzipped")
	}
	return body, nil
}

// admit finishes a bulletin that came in m. It checks who sent it, gives it the labels that no header
// carries, and identifies it.
func (r *Receiver) admit(s Sealed, m *plugins.Message) Sealed {
	switch from := m.From; {
	case s.Held != "":
	case from.Station != "" && from.Station != s.Station:
		s.Held = fmt.Sprintf("it is mislabelled: its header names station %s, and its key is %.100q", s.Station, m.Key)
	case from.Province != "" && from.Province != s.Province:
		s.Held = fmt.Sprintf("it is mislabelled: its header names province %s, and its key is %.100q", s.Province, m.Key)
	case contradicts(r.stations, &s):
		s.Held = fmt.Sprintf(otherProvince+": the list has station %s in %s, not in %s; if the list is wrong, mend it, reload, and run `stationgate resend --held`",
			s.Station, r.stations[s.Station].Province, s.Province)
	}
	switch {
	case m.From.Level == "N" || m.From.Level == "P":
		s.Level = m.From.Level
	case strings.Contains(s.Filename, "-REG"):
		s.Level = "P"
	default:
		s.Level = cmp.Or(r.stations[s.Station].Level, "N")
	}
	s.Kind, s.Input = cmp.Or(r.kinds[s.Type], plugins.Other), r.input
	s.ID, s.Timed = identifyReceived(&s), true
	return s
}

// ListContradicts reports whether the list that cfg has for a received bulletin puts its station in another province.
func ListContradicts(cfg *config.Config, s *Sealed) bool {
	input, ok := cfg.Inputs[s.Input]
	if !ok { // It has been renamed since.
		input = cfg.Inputs[cfg.InputFor(s.Station)]
	}
	return contradicts(input.Stations, s)
}

func contradicts(list map[string]stationlist.Station, s *Sealed) bool {
	listed, isListed := list[s.Station]
	return isListed && listed.Province != s.Province
}

// identifyReceived hashes all that must be equal for two received bulletins to be one. A repeat under the same
// UUID has the same DataID, and so has the same reading from a PC that was replaced. The DataID is not enough
// by itself, since another maker's sender may use one for many bulletins. A damaged bulletin never stands for a
// sound one, but a misplaced one does, since it may be released.
func identifyReceived(s *Sealed) spool.ID {
	p := binary.AppendVarint(append(make([]byte, 0, 192), s.Sum[:]...), s.Observed)
	for _, part := range [...]string{s.DataID, s.Station, s.Type, s.Correction} {
		p = wire.AppendString(p, part)
	}
	switch {
	case s.Damaged():
		p = append(wire.AppendString(p, s.Held), s.UUID[:]...)
	case s.Kind == plugins.Result: // A result's DataID is that of its command.
		p = append(p, s.UUID[:]...)
	case len(s.DataID) != 2*len(s.ID):
		p = wire.AppendString(wire.AppendString(p, s.Filename), s.Path)
	}
	return md5.Sum(p)
}
