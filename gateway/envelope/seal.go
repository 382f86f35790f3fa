package envelope

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"stationgate/gateway/config"
	"stationgate/plugins"
	"stationgate/spool"
	"stationgate/spool/wire"
)

// Limits on what an input may say about a bulletin, so that its headers fit every broker's frames.
const (
	maxLabel  = 4 << 10
	maxFrames = 16
)

// Sealer seals bulletins under one config.
type Sealer struct {
	config  *config.Config
	input   string
	siteAux []plugins.Header
	printer *Printer
}

// NewInputSealer returns a sealer for one input's bulletins.
func NewInputSealer(cfg *config.Config, input string) *Sealer {
	frames := map[string]string{}
	maps.Copy(frames, cfg.Envelope.Aux)
	maps.Copy(frames, cfg.Inputs[input].Aux)
	return &Sealer{config: cfg, input: input, siteAux: sortedHeaders(frames), printer: NewPrinter(Style{TimeLayout: cfg.Envelope.TimeLayout})}
}

func sortedHeaders(values map[string]string) (headers []plugins.Header) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		headers = append(headers, plugins.Header{Name: name, Value: values[name]})
	}
	return headers
}

// Seal gives a bulletin its identity and labels. If it must not be forwarded, Held says why.
func (s *Sealer) Seal(b *plugins.Bulletin, now time.Time) Sealed {
	station := s.config.Station
	out := Sealed{
		Kind: b.Kind, Observed: b.Observed.Unix(), Timed: !b.Observed.IsZero(),
		UUID: uuid.New(), Sum: md5.Sum(b.Body), Sent: now.UnixMilli(), Body: b.Body,
		Labels: Labels{
			Station: cmp.Or(b.Station, station.ID), Level: station.Level, Sender: station.ID, Province: station.Province,
			Receiver: s.config.Envelope.Receiver, Input: s.input, State: Live,
			Correction: Text(b.Correction), Filename: Text(b.Filename), Path: Text(b.Path), Held: Text(b.Fault),
		},
	}
	kind, known := s.config.Kinds[b.Kind]
	if !known || b.Kind == plugins.Report { // Only the gateway makes reports, and folders do not take them.
		out.Kind, kind = plugins.Other, s.config.Kinds[plugins.Other]
	}
	out.Type, out.Priority, out.Lifetime = typeOf(kind, b.Body), kind.Priority, kind.Lifetime.Std()
	if b.Regional {
		out.Level = "P"
	}
	if b.Backfill {
		out.State = Backfill
	}
	if b.Station != "" && !plugins.IsName(b.Station) {
		out.Station, out.Held = station.ID, cmp.Or(out.Held, fmt.Sprintf("the station id %.80q is not letters, digits, - and _", b.Station))
	}
	if out.Timed && (out.Observed < 0 || b.Observed.Year() > 9999) {
		out.Timed, out.Held = false, cmp.Or(out.Held, fmt.Sprintf("the time %s is out of range", b.Observed.UTC()))
	}
	if !out.Timed {
		out.Observed = now.Unix()
	}
	s.addAux(&out, b, now)

	// What is held may be damaged, so it is never merged with anything either.
	if out.Timed = out.Timed && out.Held == ""; out.Timed {
		out.ID = identify(&out, b)
	} else {
		out.ID = spool.ID(out.UUID)
	}
	return out
}

// identify hashes all that must be equal for two bulletins to be one reading.
func identify(s *Sealed, b *plugins.Bulletin) spool.ID {
	p := binary.AppendVarint(append(make([]byte, 0, 128), s.Sum[:]...), s.Observed)
	for _, part := range [...]string{s.Kind, s.Station, s.Correction, b.Product} {
		p = wire.AppendString(p, part)
	}
	if !b.NamesSource {
		for _, part := range [...]string{s.Input, b.Device, b.Path, b.Filename} {
			p = wire.AppendString(p, part)
		}
	}
	return md5.Sum(p)
}

func (s *Sealer) addAux(out *Sealed, b *plugins.Bulletin, now time.Time) {
	add := func(name, value string) {
		if !slices.ContainsFunc(out.Aux, func(h plugins.Header) bool { return h.Name == name }) {
			out.Aux = append(out.Aux, plugins.Header{Name: name, Value: Text(value)})
		}
	}
	if b.Device != "" {
		add("device", b.Device)
	}
	if b.Kind != "" && b.Kind != out.Kind {
		add("kind", b.Kind)
	}
	switch {
	case !plugins.ClockIsSet(now):
		add("clock", "unset")
	case out.Observed > now.Unix()+24*3600:
		add("time", "future")
	}
	if !out.Timed {
		add("time", "arrival")
	}
	if problem := checkAux(b.Aux); problem != "" {
		out.Held = cmp.Or(out.Held, problem)
	} else {
		for _, frame := range b.Aux {
			add(frame.Name, frame.Value)
		}
	}
	for _, frame := range s.siteAux {
		add(frame.Name, frame.Value)
	}
}

func checkAux(frames []plugins.Header) (problem string) {
	if len(frames) > maxFrames {
		return fmt.Sprintf("it has %d aux frames, over the limit of %d", len(frames), maxFrames)
	}
	for _, frame := range frames {
		if !plugins.IsDottedName(frame.Name) || len(frame.Value) > maxLabel {
			return fmt.Sprintf("the aux frame %.80q has a name that is not letters, digits, - _ and dots, or a value over %d bytes", frame.Name, maxLabel)
		}
	}
	return ""
}

// isBUFR allows for the heading that a station's file may start with.
func isBUFR(body []byte) bool { return bytes.Contains(body[:min(len(body), 96)], []byte("BUFR")) }

// Text makes s fit for a header: within the limit, and with %XX for each byte that is not UTF-8,
// such as those of a file name in GBK.
func Text(s string) string {
	if len(s) <= maxLabel && utf8.ValidString(s) {
		return s
	}
	var out strings.Builder
	for s != "" && out.Len() <= maxLabel-utf8.UTFMax {
		r, n := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && n == 1 {
			fmt.Fprintf(&out, "%%%02X", s[0])
		} else {
			out.WriteString(s[:n])
		}
		s = s[n:]
	}
	return out.String()
}

// Preview returns the envelope that a bulletin would get, and why it would be held, if it would.
func (s *Sealer) Preview(b plugins.Bulletin, now time.Time) (e plugins.Envelope, held string) {
	sealed := s.Seal(&b, now)
	return s.printer.Print(&sealed, 0, now), sealed.Held
}
