package envelope

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"stationgate/plugins"
)

// Style is how one receiver wants its headers. The zero value is the standard.
type Style struct {
	TimeLayout  string // written with yyyy MM dd HH mm ss
	Rename, Add map[string]string
}

// Printer writes out envelopes.
type Printer struct {
	rename map[string]string
	added  []plugins.Header
	layout string // of times, for package time

}

// GoLayout turns a layout written with yyyy MM dd HH mm ss into one for package time.
func GoLayout(layout string) string { return layoutParts.Replace(layout) }

var layoutParts = strings.NewReplacer("yyyy", "2006", "MM", "01", "dd", "02", "HH", "15", "mm", "04", "ss", "05")

// NewPrinter returns a printer in the given style.
func NewPrinter(style Style) *Printer {
	return &Printer{rename: style.Rename, added: sortedHeaders(style.Add), layout: cmp.Or(GoLayout(style.TimeLayout), plugins.TimeLayout)}
}

func (p *Printer) name(standard string) string { return cmp.Or(p.rename[standard], standard) }

// Print returns the envelope for one attempt to send. It shares the body.
func (p *Printer) Print(s *Sealed, ticket uint64, now time.Time) plugins.Envelope {
	observed := time.Unix(s.Observed, 0).UTC()
	compact := observed.Format("20060102150405")
	values := [plugins.Fields]string{
		plugins.UUID:       s.UUID.String(),
		plugins.DataID:     s.DataID,
		plugins.Type:       s.Type,
		plugins.Length:     strconv.Itoa(len(s.Body)),
		plugins.Priority:   strconv.Itoa(s.Priority),
		plugins.SendTime:   time.UnixMilli(s.Sent).UTC().Format(p.layout + ".000"),
		plugins.Sender:     s.Sender,
		plugins.MQSendTime: now.UTC().Format(p.layout + ".000"),
		plugins.Filename:   s.Filename,
		plugins.IIIII:      s.Station,
		plugins.OBSTime:    observed.Format(p.layout),
		plugins.CCCC:       s.Province,
		plugins.Receiver:   s.Receiver,
		plugins.BatchID:    compact[:len("yyyyMMddHHmm")],
		plugins.LifeCycle:  strconv.FormatInt(int64((s.Lifetime+time.Second-1)/time.Second), 10),
		plugins.Checksum:   hex.EncodeToString(s.Sum[:]),
		plugins.Version:    "1",
		plugins.BBB:        s.Correction,
		plugins.AuxLength:  strconv.Itoa(auxLength(s.Aux)),
		plugins.Ticket:     strconv.FormatUint(ticket, 10),
		plugins.FilePath:   s.Path,
		plugins.TaskState:  s.State,
	}
	if s.DataID == "" {
		values[plugins.DataID] = hex.EncodeToString(s.ID[:])
	}
	if s.Filename == "" {
		values[plugins.Filename] = makeFilename(s, compact)
	}

	headers := make([]plugins.Header, 0, len(values)+len(s.Aux)+len(p.added))
	for f, value := range values {
		headers = append(headers, plugins.Header{Name: p.name(plugins.Field(f).String()), Value: value})
	}
	for _, frame := range s.Aux {
		if name, isVerbatim := strings.CutPrefix(frame.Name, verbatim); !isVerbatim {
			headers = append(headers, plugins.Header{Name: p.name(plugins.AuxPrefix + frame.Name), Value: frame.Value})
		} else if f, standard := plugins.FieldNamed(name); standard {
			headers[f].Value = frame.Value
		} else if !slices.ContainsFunc(p.added, func(h plugins.Header) bool { return h.Name == name }) {
			headers = append(headers, plugins.Header{Name: name, Value: frame.Value})
		}
	}
	e := plugins.Envelope{Headers: append(headers, p.added...), Body: s.Body, Kind: s.Kind, Level: s.Level, Input: s.Input}
	if minute := values[plugins.BatchID]; e.Get(plugins.BatchID) != minute {
		e.Minute = minute
	}
	return e
}

// auxLength counts the bytes in the aux frames' names and values.
func auxLength(frames []plugins.Header) (n int) {
	for _, frame := range frames {
		if !strings.HasPrefix(frame.Name, verbatim) {
			n += len(frame.Name) + len(frame.Value)
		}
	}
	return n
}

// nameParts is each kind's class and product in a QX/T 129 file name.
var nameParts = map[string][2]string{
	plugins.SurfaceHourly:   {"SURF", "O_AWS"},
	plugins.SurfaceMinute:   {"SURF", "O_AWS-MM"},
	plugins.RadiationHourly: {"RADI", "O_ARS"},
	plugins.RadiationMinute: {"RADI", "O_ARS-MM"},
	plugins.AcidRain:        {"CAWN", "O_AR"},
	plugins.Status:          {"SURF", "R_AWS"},
}

// makeFilename names a bulletin that came from no file. The time is yyyyMMddHHmmss.
func makeFilename(s *Sealed, time string) string {
	parts, ok := nameParts[s.Kind]
	if !ok {
		parts = [2]string{"SURF", "O_" + strings.ToUpper(strings.ReplaceAll(s.Kind, "_", "-"))}
	}
	regional, correction, extension := "", "", ".txt"
	if s.Level == "P" {
		regional = "-REG"
	}
	if strings.HasPrefix(s.Correction, "CC") && plugins.IsName(s.Correction) {
		correction = "-" + s.Correction
	}
	switch {
	case isBUFR(s.Body):
		extension = ".BIN"
	case bytes.HasPrefix(s.Body, []byte("<?xml")):
		extension = ".XML"
	}
	return "Z_" + parts[0] + "_I_" + s.Station + regional + "_" + time + "_" + parts[1] + "_FTM" + correction + extension
}
