package bulletin

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"stationgate/plugins"
)

// NameRule maps a site's own file names to a kind. The first rule that fits a name applies.
type NameRule struct {
	Match      string           `toml:"match"`   // a wildcard, in any letter case
	Pattern    string           `toml:"pattern"` // or a regular expression, which may capture station, time and device
	TimeLayout string           `toml:"time_layout"`
	Timezone   string           `toml:"timezone"`
	Kind       string           `toml:"kind"`
	Interval   plugins.Duration `toml:"interval"`
}

func (r NameRule) validate() error {
	if (r.Match == "") == (r.Pattern == "") {
		return errors.New(`needs either match, such as "META_*.xml", or pattern`)
	}
	if _, err := path.Match(r.Match, ""); err != nil {
		return fmt.Errorf("match: %q is not a wildcard: a bracket is left open", r.Match)
	}
	if _, err := zones.get(r.Timezone, loadZone); err != nil {
		return fmt.Errorf("timezone: %w", err)
	}
	return validatePattern(r.Pattern, r.TimeLayout, r.Timezone, false)
}

// apply adds what the rule reads in a name, and reports whether it fits.
func (r NameRule) apply(name string, mtime time.Time, b *plugins.Bulletin) bool {
	k := newCapture(r.Pattern, r.TimeLayout)
	if k == nil {
		fits, _ := path.Match(strings.ToUpper(r.Match), strings.ToUpper(name)) // validated
		return fits
	}
	found, fits := k.find([]byte(name))
	b.Station, b.Device = cmp.Or(string(found.station), b.Station), cmp.Or(string(found.device), b.Device)
	if found.stamp != nil {
		b.Product = cmp.Or(b.Product, name)
		observeName(b, k.layout, string(found.stamp), Settings{Timezone: r.Timezone}.Location(), mtime)
	}
	return fits
}

func observeName(b *plugins.Bulletin, layout, stamp string, zone *time.Location, mtime time.Time) {
	var last time.Time
	wall, ok := parseWall(layout, []byte(stamp))
	if ok {
		b.Observed, last, ok = instants(zone, wall)
	}
	// In the hour that autumn repeats, only a file that was written at the time tells which is meant.
	if shift := last.Sub(b.Observed); shift > 0 {
		switch since := mtime.Sub(b.Observed) + shift/6; {
		case since < 0 || since >= 2*shift:
			b.Observed = time.Time{}
		case since >= shift:
			b.Observed = last
		}
	}
	if !ok {
		b.Observed, b.Fault = time.Time{}, fmt.Sprintf("impossible date: %q in the file's name is not a time of the form %s", stamp, layout)
	}
}

// observeStandard reads the time of a standard name, in which - stands for a digit that is not specified.
// One that lacks a part of its date, or more than the end of its time of day, gives no time.
func observeStandard(b *plugins.Bulletin, stamp string) {
	given := strings.TrimRight(stamp, "-")
	if len(given) >= len("yyyyMMdd") && !strings.Contains(given, "-") {
		observeName(b, compactLayout, strings.ReplaceAll(stamp, "-", "0"), time.UTC, time.Time{})
	}
}

// Identify returns what a file's name says of it: a bulletin without a body.
func (s Settings) Identify(name string) plugins.Bulletin { return s.describe(name, time.Time{}) }

func (s Settings) describe(name string, mtime time.Time) plugins.Bulletin {
	b, ruleKind := s.readName(name, mtime)
	b.Filename, b.Station = name, cmp.Or(b.Station, s.Station)
	if b.Interval == 0 && !b.Observed.IsZero() {
		b.Interval = s.Interval.Std()
	}
	b.Kind = seriesKind(cmp.Or(ruleKind, s.Kind, b.Kind, plugins.Other), b.Interval)
	return b
}

// readName reads a standard name, and then applies the site's rules. It returns a rule's kind separately,
// since that overrides every other.
func (s Settings) readName(name string, mtime time.Time) (b plugins.Bulletin, ruleKind string) {
	if name == "" {
		return b, ""
	}
	switch strings.ToUpper(name[:min(len(name), 2)]) {
	case "Z_":
		b = identifyZ(name)
	case "A_":
		b = identifyA(name)
	}
	b.NamesSource = b.Product != ""
	for _, rule := range s.Names {
		if rule.apply(name, mtime, &b) {
			b.Interval = cmp.Or(rule.Interval.Std(), b.Interval)
			return b, rule.Kind
		}
	}
	return b, ""
}

// zProducts gives the kind and the interval for the class and product in a Z_ name.
var zProducts = map[string]plugins.Bulletin{
	"SURF AWS":    {Kind: plugins.SurfaceHourly, Interval: time.Hour},
	"SURF AWS-MM": {Kind: plugins.SurfaceMinute, Interval: time.Minute},
	"RADI ARS":    {Kind: plugins.RadiationHourly, Interval: time.Hour},
	"RADI ARS-MM": {Kind: plugins.RadiationMinute, Interval: time.Minute},
	"CAWN AR":     {Kind: plugins.AcidRain},
}

// identifyZ reads Z_<class>_<I|C>_<station>[-REG]_<time>_<O|R|P>_<product>[_FTM][_PQC][-CCx].<ext>.
func identifyZ(name string) (b plugins.Bulletin) {
	stem, _, _ := strings.Cut(name, ".")
	f := strings.SplitN(strings.ToUpper(stem), "_", 7)
	if len(f) < 7 || f[2] != "I" && f[2] != "C" || len(f[4]) != len(compactLayout) {
		return b
	}
	class, origin, sort, rest := f[1], f[3], f[5], f[6]
	if at := len(rest) - len("-CCA"); at >= 0 && hasShape([]byte(rest[at:]), "-CC@", finished) == yes {
		rest, b.Correction = rest[:at], rest[at+1:]
	}
	origin, b.Regional = strings.CutSuffix(origin, "-REG")
	rest = strings.TrimSuffix(rest, "-REG")
	b.Product = class + "_" + sort + "_" + rest
	// Any word but FTM and PQC after the product makes it another, such as the daily table AWS_DAY.
	what, more, _ := strings.Cut(rest, "_")
	plain := more == "" || isDigit(more[0]) || strings.HasPrefix(more, "FTM") || strings.HasPrefix(more, "PQC")
	switch {
	case sort == "O" && plain && !strings.Contains(more, "_DAY"):
		known := zProducts[class+" "+what]
		b.Kind, b.Interval = known.Kind, known.Interval
	case sort == "R":
		b.Kind, b.Interval = plugins.Status, time.Hour // Stations send these at different rates, so expect only one an hour.
	}
	if f[2] == "I" {
		b.Station = origin
	} else { // a centre's packed file, whose time is when it was packed
		b.Product, b.Interval = origin+"_"+b.Product, 0
	}
	if observeStandard(&b, f[4]); b.Observed.IsZero() {
		b.Interval = 0
	}
	return b
}

var wmoName = regexp.MustCompile(`^A_([A-Z]{4}\d{0,2})([A-Z][A-Z0-9]{3})(\d{6})([A-Z]{3})?_C_[A-Z0-9]{4}_([\d-]{14})`)

// identifyA reads A_<TTAAii><CCCC><YYGGgg>[BBB]_C_<CCCC>_<time>.
func identifyA(name string) (b plugins.Bulletin) {
	m := wmoName.FindStringSubmatch(strings.ToUpper(name))
	if m == nil {
		return b
	}
	b.Product, b.Correction = m[1]+" "+m[2], m[4]
	if observeStandard(&b, m[5]); b.Observed.IsZero() {
		return b
	}
	if b.Observed = dayTime([]byte(m[3])).latest(b.Observed.Add(mostAhead)); b.Observed.IsZero() {
		b.Fault = fmt.Sprintf("impossible date: %q in the file's name is no day, hour and minute", m[3])
	}
	return b
}
