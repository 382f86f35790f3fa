package envelope

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"stationgate/plugins"
)

// verbatim starts the name of an entry in Labels.Aux that is no aux frame, but a header of a received message
// which Print would otherwise write differently, or not at all. No aux frame's name can start with it.
const verbatim = "="

// maxFurther is how many headers a message may have beside the 22.
const maxFurther = 4 * maxFrames

// received is a message's headers.
type received struct {
	values  [plugins.Fields]string
	present [plugins.Fields]bool
	further []plugins.Header // named as in Labels.Aux, and sorted
	tooLong string           // names a header whose value had to be cut
}

func sortHeaders(headers []plugins.Header) (h received) {
	h.further = make([]plugins.Header, 0, 1+max(0, min(maxFurther, len(headers)-plugins.Fields)))
	for _, header := range headers {
		if len(header.Value) > maxLabel && !strings.HasPrefix(header.Name, "x-") {
			h.tooLong = header.Name
		}
		if f, ok := plugins.FieldNamed(header.Name); ok {
			h.values[f], h.present[f] = Text(header.Value), true
		} else if frame, ok := strings.CutPrefix(header.Name, plugins.AuxPrefix); ok && plugins.IsDottedName(frame) {
			h.further = append(h.further, plugins.Header{Name: frame, Value: Text(header.Value)})
		} else if passesOn(header.Name) {
			h.further = append(h.further, plugins.Header{Name: verbatim + header.Name, Value: Text(header.Value)})
		}
	}
	slices.SortStableFunc(h.further, func(a, b plugins.Header) int { return strings.Compare(a.Name, b.Name) })
	h.further = slices.CompactFunc(h.further, func(a, b plugins.Header) bool { return a.Name == b.Name })
	return h
}

// passesOn reports whether a header that is neither one of the 22 nor an aux frame goes on to the sinks. A broker's
// own notes do not, nor names that mean something else to RabbitMQ or in an envelope's JSON form.
func passesOn(name string) bool {
	return plugins.IsDottedName(name) && !strings.HasPrefix(name, "x-") &&
		!slices.Contains([]string{"kind", "level", "input", "body", "body_base64", "CC", "BCC"}, name)
}

// keepVerbatim has Print give a header as it came, if it would otherwise write printed.
func (h *received) keepVerbatim(s *Sealed, f plugins.Field, printed string) {
	if h.present[f] && h.values[f] != printed {
		s.Aux = append(s.Aux, plugins.Header{Name: verbatim + f.String(), Value: h.values[f]})
	}
}

// read makes a bulletin without a body from the headers, and returns the first fault in them. Whatever is
// wrong, the labels are safe to put in a key or a path.
func (r *Receiver) read(h *received, now time.Time) (s Sealed, fault string) {
	v := &h.values
	for _, f := range [...]plugins.Field{plugins.UUID, plugins.Type, plugins.IIIII, plugins.CCCC, plugins.OBSTime, plugins.Length, plugins.Checksum} {
		if !h.present[f] && fault == "" {
			fault = "the message has no envelope: it lacks the header " + f.String()
		}
	}
	check := func(ok bool, f plugins.Field, want string) bool {
		if !ok && fault == "" {
			fault = fmt.Sprintf("its envelope is damaged: %s is %.80q, which is not %s", f, v[f], want)
		}
		return ok
	}
	name := func(f plugins.Field, isName func(string) bool, otherwise string) string {
		if check(isName(v[f]), f, "a name of letters, digits, - and _") {
			return v[f]
		}
		return otherwise
	}
	s.Labels = Labels{
		Station: name(plugins.IIIII, plugins.IsName, Unknown), Province: name(plugins.CCCC, plugins.IsName, Unknown),
		Type:   name(plugins.Type, plugins.IsDottedName, r.config.Kinds[plugins.Other].Type),
		Sender: v[plugins.Sender], Receiver: v[plugins.Receiver], Correction: v[plugins.BBB], Filename: v[plugins.Filename],
		Path: v[plugins.FilePath], State: v[plugins.TaskState], DataID: v[plugins.DataID], Aux: h.further[:min(len(h.further), maxFurther)],
	}
	if h.tooLong != "" {
		fault = cmp.Or(fault, fmt.Sprintf("its envelope is damaged: the header %.80q is over the limit of %d bytes", h.tooLong, maxLabel))
	}
	if len(h.further) > maxFurther {
		fault = cmp.Or(fault, fmt.Sprintf("its envelope is damaged: it has over %d headers beside the 22", maxFurther))
	}
	observed, ok := r.parseTime(v[plugins.OBSTime], now)
	check(ok, plugins.OBSTime, "a time in the form "+r.config.Envelope.TimeLayout)
	sent, _ := r.parseTime(v[plugins.SendTime], now)
	s.Observed, s.Sent = observed.Unix(), sent.UnixMilli()

	var err error
	if !check(v[plugins.UUID] != "", plugins.UUID, "an id") {
		s.UUID = uuid.New()
	} else if s.UUID, err = uuid.Parse(v[plugins.UUID]); err != nil {
		s.UUID = uuid.NewMD5(uuid.Nil, []byte(s.Station+" "+v[plugins.UUID]))
	}
	if s.DataID == "" {
		s.DataID = hex.EncodeToString(s.UUID[:])
	}
	priority, _ := strconv.ParseUint(v[plugins.Priority], 10, 8) // What is no number ranks lowest.
	if seconds, err := strconv.ParseUint(v[plugins.LifeCycle], 10, 31); err == nil {
		s.Lifetime = time.Duration(seconds) * time.Second
	}
	s.Priority = int(min(priority, 9))

	if v[plugins.UUID] != "" {
		h.keepVerbatim(&s, plugins.UUID, s.UUID.String())
	}
	h.keepVerbatim(&s, plugins.Priority, strconv.Itoa(s.Priority))
	h.keepVerbatim(&s, plugins.BatchID, observed.Format("200601021504"))
	h.keepVerbatim(&s, plugins.LifeCycle, strconv.Itoa(int(s.Lifetime/time.Second)))
	h.keepVerbatim(&s, plugins.Version, "1")
	h.keepVerbatim(&s, plugins.AuxLength, strconv.Itoa(auxLength(s.Aux)))
	h.keepVerbatim(&s, plugins.Ticket, "")
	return s, fault
}

// parseTime reads a time in the site's layout or another usual one, and gives otherwise if it cannot.
func (r *Receiver) parseTime(text string, otherwise time.Time) (_ time.Time, ok bool) {
	for _, layout := range [...]string{r.layout, plugins.TimeLayout, time.RFC3339, "20060102150405"} {
		if t, err := time.Parse(layout, text); err == nil && t.Unix() >= 0 && t.UTC().Year() <= 9999 {
			return t.UTC(), true
		}
	}
	return otherwise.UTC(), false
}

// checkBody compares a bulletin's body with Length and checksum. A sender may leave either empty.
func (h *received) checkBody(s *Sealed) (fault string) {
	length, checksum := h.values[plugins.Length], h.values[plugins.Checksum]
	if n, err := strconv.Atoi(length); length != "" && (err != nil || n != len(s.Body)) {
		return fmt.Sprintf("its body is damaged: it has %d bytes, and Length is %.40q", len(s.Body), length)
	}
	if sum := hex.EncodeToString(s.Sum[:]); checksum != "" && !strings.EqualFold(checksum, sum) {
		return fmt.Sprintf("its body is damaged: its MD5 is %s, and checksum is %.80q", sum, checksum)
	} else if checksum != "" {
		h.keepVerbatim(s, plugins.Checksum, sum)
	}
	return ""
}
