package envelope

import (
	"cmp"
	"encoding/hex"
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

// Printer writes out envelopes. It is for one goroutine.
//
// It runs for every bulletin and sink, so the headers' text is cut from shared slabs.
type Printer struct {
	layout string
	names  [plugins.Fields]string
	rename map[string]string
	added  []plugins.Header

	text       strings.Builder
	scratch    []byte
	auxNames   map[string]string
	sent, send stamp
}

// stamp remembers the last time that was written, since a batch shares its send times.
type stamp struct {
	millis int64
	text   string
}

func (s *stamp) of(millis int64, layout string) string {
	if s.text == "" || s.millis != millis {
		*s = stamp{millis, time.UnixMilli(millis).UTC().Format(layout + ".000")}
	}
	return s.text
}

// GoLayout turns a layout written with yyyy MM dd HH mm ss into one for package time.
func GoLayout(layout string) string { return layoutParts.Replace(layout) }

var layoutParts = strings.NewReplacer("yyyy", "2006", "MM", "01", "dd", "02", "HH", "15", "mm", "04", "ss", "05")

// NewPrinter returns a printer in the given style.
func NewPrinter(style Style) *Printer {
	p := &Printer{
		layout: cmp.Or(GoLayout(style.TimeLayout), plugins.TimeLayout),
		rename: style.Rename, added: sortedHeaders(style.Add), auxNames: map[string]string{},
	}
	for f := range p.names {
		name := plugins.Field(f).String()
		p.names[f] = cmp.Or(style.Rename[name], name)
	}
	return p
}

// Print returns the envelope for one attempt to send. It shares the body.
func (p *Printer) Print(s *Sealed, ticket uint64, now time.Time) plugins.Envelope {
	return p.PrintIn(new([]plugins.Header), s, ticket, now)
}

// PrintIn is Print with the headers cut from the spare capacity of slab, which it replaces when full.
func (p *Printer) PrintIn(slab *[]plugins.Header, s *Sealed, ticket uint64, now time.Time) plugins.Envelope {
	observed := time.Unix(s.Observed, 0).UTC()
	compact := p.keep(appendCompact(p.scratch[:0], observed))
	auxLength := 0
	for _, frame := range s.Aux {
		auxLength += len(frame.Name) + len(frame.Value)
	}
	values := [plugins.Fields]string{
		plugins.UUID:       p.uuid(s.UUID),
		plugins.DataID:     s.DataID,
		plugins.Type:       s.Type,
		plugins.Length:     p.number(uint64(len(s.Body))),
		plugins.Priority:   strconv.Itoa(s.Priority),
		plugins.SendTime:   p.sent.of(s.Sent, p.layout),
		plugins.Sender:     s.Sender,
		plugins.MQSendTime: p.send.of(now.UnixMilli(), p.layout),
		plugins.Filename:   s.Filename,
		plugins.IIIII:      s.Station,
		plugins.OBSTime:    p.observed(observed, compact),
		plugins.CCCC:       s.Province,
		plugins.Receiver:   s.Receiver,
		plugins.BatchID:    compact[:len("yyyyMMddHHmm")],
		plugins.LifeCycle:  strconv.FormatInt(int64((s.Lifetime+time.Second-1)/time.Second), 10),
		plugins.Checksum:   p.keep(hex.AppendEncode(p.scratch[:0], s.Sum[:])),
		plugins.Version:    "1",
		plugins.BBB:        s.Correction,
		plugins.AuxLength:  strconv.Itoa(auxLength),
		plugins.Ticket:     p.number(ticket),
		plugins.FilePath:   s.Path,
		plugins.TaskState:  s.State,
	}
	if s.DataID == "" {
		values[plugins.DataID] = p.keep(hex.AppendEncode(p.scratch[:0], s.ID[:]))
	}
	if s.Filename == "" {
		values[plugins.Filename] = p.keep(appendFilename(p.scratch[:0], s, compact))
	}

	headers := cut(slab, len(values)+len(s.Aux)+len(p.added))
	for f := range values {
		headers[f].Name, headers[f].Value = p.names[f], values[f]
	}
	for i, frame := range s.Aux {
		headers[len(values)+i] = plugins.Header{Name: p.auxName(frame.Name), Value: frame.Value}
	}
	copy(headers[len(values)+len(s.Aux):], p.added)
	return plugins.Envelope{Headers: headers, Body: s.Body, Kind: s.Kind, Level: s.Level, Input: s.Input}
}

func cut(slab *[]plugins.Header, n int) []plugins.Header {
	if cap(*slab)-len(*slab) < n {
		*slab = make([]plugins.Header, 0, max(n, 2*cap(*slab)))
	}
	start := len(*slab)
	*slab = (*slab)[:start+n]
	return (*slab)[start : start+n : start+n]
}

// keep returns a string of what was appended to scratch.
func (p *Printer) keep(text []byte) string {
	p.scratch = text
	if p.text.Cap()-p.text.Len() < len(text) {
		p.text.Reset()
		p.text.Grow(8 << 10)
	}
	p.text.Write(text)
	return p.text.String()[p.text.Len()-len(text):]
}

func (p *Printer) number(n uint64) string { return p.keep(strconv.AppendUint(p.scratch[:0], n, 10)) }

func (p *Printer) uuid(id [16]byte) string {
	text := hex.AppendEncode(p.scratch[:0], id[:4])
	for _, part := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		text = hex.AppendEncode(append(text, '-'), part)
	}
	return p.keep(text)
}

func (p *Printer) observed(t time.Time, compact string) string {
	if p.layout != plugins.TimeLayout {
		return p.keep(t.AppendFormat(p.scratch[:0], p.layout))
	}
	text := p.scratch[:0]
	text = append(text, compact[:4]...)
	for i, separator := range [...]byte{'-', '-', ' ', ':', ':'} {
		text = append(text, separator, compact[4+2*i], compact[5+2*i])
	}
	return p.keep(text)
}

// appendCompact writes yyyyMMddHHmmss, in a quarter of the time that AppendFormat takes.
func appendCompact(dst []byte, t time.Time) []byte {
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	for _, n := range [...]int{year / 100, year % 100, int(month), day, hour, minute, second} {
		dst = append(dst, byte('0'+n/10), byte('0'+n%10))
	}
	return dst
}

func (p *Printer) auxName(frame string) string {
	name, ok := p.auxNames[frame]
	if !ok {
		if len(p.auxNames) > 256 {
			clear(p.auxNames)
		}
		name = cmp.Or(p.rename[plugins.AuxPrefix+frame], plugins.AuxPrefix+frame)
		p.auxNames[frame] = name
	}
	return name
}
