// Package decode reads the measurements in a bulletin's body, so that a person can look at them.
//
// It tells the format from the body itself, so it needs no settings, and it verifies no checksum: that is
// done when the bulletin is cut. A body whose fields do not add up gives no values rather than wrong ones.
//
// Of this module it imports only the contract.
package decode

import (
	"bytes"
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"stationgate/plugins"
)

// decoder is the state of one plugins.Decoder.
type decoder struct {
	table   table
	site    map[string]plugins.Element
	pattern *regexp.Regexp // nil unless the input's pattern has groups for values
	groups  []int          // the numbers of those groups

	values []plugins.Value
	seen   map[string]int // how often each code has occurred in this body
}

// New is a plugins.NewDecoder.
func New(input plugins.InputConfig, elements map[string]plugins.Element) plugins.Decoder {
	d := &decoder{table: loadTable(), site: elements, seen: map[string]int{}}
	if p, ok := input.(interface {
		ValueGroups() (*regexp.Regexp, []int)
	}); ok {
		d.pattern, d.groups = p.ValueGroups()
	}
	return d.decode
}

func (d *decoder) decode(body []byte) []plugins.Value {
	d.values = d.values[:0]
	clear(d.seen)
	if d.pattern != nil && d.readGroups(string(body)) {
		return d.values
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if bytes.HasPrefix(bytes.TrimPrefix(body, []byte(`"`)), []byte("TOA")) {
		d.readTOA5(string(body))
		return d.values
	}
	// Each of the other formats is one line. A whole file of such lines has no one time for its values.
	if body = bytes.TrimSpace(body); len(body) < len("0R1,") || bytes.ContainsAny(body, "\r\n") {
		return nil
	}
	switch line := string(body); {
	case strings.HasPrefix(line, "BG,"):
		d.readBG(line)
	case strings.Contains(line, datadickTag):
		d.readDatadick(line)
	case slices.Contains([]string{"DMGD", "DMRD", "DHGD", "DHRD"}, line[:4]):
		d.readReply(line)
	case line[0] == '$':
		d.readNMEA(line)
	case line[0] == '{':
		d.readModbus(body)
	case (line[1] == 'R' || line[1] == 'r') && line[3] == ',':
		d.readWXT(line)
	}
	return d.values
}

// field is one value as the instrument wrote it.
type field struct {
	code    string
	address string // of the instrument, where several may share a line; empty for the usual one
	text    string
	quality string
	element
}

// add appends a field's value, with the site's corrections.
func (d *decoder) add(f field) {
	if f.code == "" {
		return
	}
	v := plugins.Value{Code: f.code, Number: math.NaN(), Quality: f.quality}
	if f.address != "" {
		v.Code += "@" + f.address
	}
	// A code comes once for each sensor that measures it. The loop is for a code that itself ends in such a number.
	for d.seen[v.Code]++; d.seen[v.Code] > 1; d.seen[v.Code]++ {
		v.Code += "#" + strconv.Itoa(d.seen[v.Code])
	}
	general, own := d.site[f.code], d.site[v.Code]
	if general.Hide || own.Hide {
		return
	}
	e := f.corrected(general).corrected(own)
	v.Name, v.NameZH, v.Unit = e.name, cmp.Or(e.nameZH, e.name), e.unit

	text := strings.TrimSpace(f.text)
	number, isNumber := parseNumber(text)
	switch {
	case f.quality == notObserved:
	case f.quality == plugins.Missing, !isNumber && meansMissing(text),
		isNumber && (slices.Contains(general.Missing, number) || slices.Contains(own.Missing, number)):
		v.Quality = plugins.Missing
	case !isNumber || e.isText:
		v.Text = text
	default:
		v.Number, v.Raw = scaled(number, e.scale), e.scale == 0
	}
	d.values = append(d.values, v)
}

// largest bounds a number, so that it stays finite when it is scaled.
const largest = 1e20

// parseNumber takes only decimal numbers. ParseFloat alone would also take 0x1p4, 1_0 and Inf.
func parseNumber(text string) (float64, bool) {
	n, err := strconv.ParseFloat(text, 64)
	if n == 0 {
		n = 0 // An instrument's -000 is shown as 0.
	}
	return n, err == nil && math.Abs(n) <= largest && !strings.ContainsAny(text, "xX_")
}

func meansMissing(text string) bool {
	return strings.Trim(text, "/*-") == "" || slices.Contains([]string{"NAN", "INF"}, strings.ToUpper(strings.TrimLeft(text, "+-")))
}

// scaled multiplies without a binary fraction's error, so that 3 tenths are 0.3 and not 0.30000000000000004.
func scaled(n, scale float64) float64 {
	if scale == 0 || scale == 1 || n == 0 {
		return n
	}
	if inverse := 1 / scale; inverse == math.Trunc(inverse) && n == math.Trunc(n) {
		return n / inverse
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(n*scale, 'g', 14, 64), 64) // It was just written as a number.
	return rounded
}

// readGroups reads the named groups of the site's pattern, and reports whether the pattern matches.
func (d *decoder) readGroups(body string) bool {
	match := d.pattern.FindStringSubmatchIndex(body)
	if match == nil {
		return false
	}
	for _, i := range d.groups {
		if code := d.pattern.SubexpNames()[i]; match[2*i] >= 0 {
			d.add(field{code: code, text: body[match[2*i]:match[2*i+1]], element: d.table[key{"site", code}]})
		}
	}
	return true
}
