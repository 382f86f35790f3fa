// Package bulletin turns bytes into identified bulletins, for serial lines, files and inspect alike.
// It frames and identifies; it decodes no measurement, changes no byte, and opens nothing.
//
// A [Cutter] cuts a stream into pieces, and [Settings.Whole] takes a file as one bulletin. What is
// damaged comes out too, with a Fault that names the cause, so that the gateway can hold it.
//
// Of this module it imports only the contract.
package bulletin

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"stationgate/plugins"
)

// The formats.
const (
	CMA    = "cma"
	GTS    = "gts"
	BUFR   = "bufr"
	TOA5   = "toa5"
	Lines  = "lines"
	WXT    = "wxt"
	NMEA   = "nmea"
	Custom = "custom"
)

// Formats lists the values of the format setting.
func Formats() []string { return []string{CMA, GTS, BUFR, TOA5, Lines, WXT, NMEA, Custom} }

// Settings says how an input's bytes are framed and labelled. The zero value of each is its default.
type Settings struct {
	Format   string `toml:"format"`
	Timezone string `toml:"timezone"` // of the times inside frames: an IANA name or an offset
	Checksum string `toml:"checksum"` // "verify" or "ignore"

	Kind        string            `toml:"kind"`         // replaces the kind that the format would give
	Station     string            `toml:"station"`      // for bulletins that name none
	Interval    plugins.Duration  `toml:"interval"`     // for bulletins that state none
	DeviceKinds map[string]string `toml:"device_kinds"` // by device type; "surface" and "radiation" go by the interval
	Names       []NameRule        `toml:"names"`

	Start       string           `toml:"start"`
	End         string           `toml:"end"`
	IdleGap     plugins.Duration `toml:"idle_gap"`
	KeepMarkers bool             `toml:"keep_markers"`
	Pattern     string           `toml:"pattern"` // captures station, time and device
	TimeLayout  string           `toml:"time_layout"`
}

var (
	stationID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,32}$`)
	beijing   = time.FixedZone("+08:00", 8*3600)
)

// Validate reports every problem. An empty format passes, since whole files need none.
func (s Settings) Validate() error {
	var errs []error
	format := s.format()
	if format != "" && !slices.Contains(Formats(), format) {
		errs = append(errs, fmt.Errorf("format: %q is not one of %s", s.Format, strings.Join(Formats(), ", ")))
	}
	if _, err := zones.get(s.Timezone, loadZone); err != nil {
		errs = append(errs, fmt.Errorf("timezone: %w", err))
	} else if s.Timezone == "" && format == TOA5 {
		errs = append(errs, errors.New(`timezone: required, since a TOA5 file does not say which zone its logger keeps; such as "UTC", "+02:00" or "Europe/Berlin"`))
	}
	if !slices.Contains([]string{"", "verify", "ignore"}, strings.ToLower(s.Checksum)) {
		errs = append(errs, fmt.Errorf(`checksum: %q is neither "verify" nor "ignore"`, s.Checksum))
	}
	if s.Station != "" && !stationID.MatchString(s.Station) {
		errs = append(errs, fmt.Errorf("station: %q is not a station id, which has up to 32 letters, digits, - and _", s.Station))
	}
	for _, device := range slices.Sorted(maps.Keys(s.DeviceKinds)) {
		if s.DeviceKinds[device] == "" {
			errs = append(errs, fmt.Errorf(`device_kinds: %q needs a kind, such as "radiation" or "status"`, device))
		}
	}
	for i, rule := range s.Names {
		if err := rule.validate(); err != nil {
			errs = append(errs, fmt.Errorf("names: rule %d: %w", i+1, err))
		}
	}
	switch marked := s.Start != "" || s.End != ""; {
	case format == Custom && !marked && s.IdleGap == 0:
		errs = append(errs, errors.New(`format: "custom" needs start, end or idle_gap to tell where a bulletin ends`))
	case format != Custom && marked:
		errs = append(errs, errors.New(`format: start and end apply only to format = "custom"`))
	case max(len(s.Start), len(s.End)) > longestMarker:
		errs = append(errs, fmt.Errorf("start: a marker has at most %d bytes", longestMarker))
	}
	if s.Pattern != "" && format != Custom && format != Lines {
		errs = append(errs, errors.New(`pattern: applies only to the formats "lines" and "custom"; for file names use names`))
	}
	return errors.Join(append(errs, validatePattern(s.Pattern, s.TimeLayout, s.Timezone, true))...)
}

// Location is the zone of the times inside frames: by default Beijing time for cma, otherwise UTC.
func (s Settings) Location() *time.Location {
	if zone, err := zones.get(s.Timezone, loadZone); err == nil && s.Timezone != "" {
		return zone
	}
	if s.format() == CMA {
		return beijing
	}
	return time.UTC
}

func (s Settings) format() string { return strings.ToLower(s.Format) }

// seriesKind picks between the minute and hourly kinds of a family, and passes any other kind through.
func seriesKind(kind string, interval time.Duration) string {
	switch hourly := interval >= time.Hour; {
	case kind == surface && hourly:
		return plugins.SurfaceHourly
	case kind == surface:
		return plugins.SurfaceMinute
	case kind == radiation && hourly:
		return plugins.RadiationHourly
	case kind == radiation:
		return plugins.RadiationMinute
	}
	return kind
}

const (
	surface   = "surface"
	radiation = "radiation"
)

// InputTraits gives the kinds, the zone and the encoding that follow from the settings, for any config that embeds them.
func (s Settings) InputTraits() plugins.InputTraits {
	kinds := map[string]string{"kind": s.Kind}
	for i, rule := range s.Names {
		kinds[fmt.Sprintf("names.%d.kind", i)] = rule.Kind
	}
	for device, kind := range s.DeviceKinds {
		if kind != surface && kind != radiation {
			kinds["device_kinds."+device] = kind
		}
	}
	traits := plugins.InputTraits{Kinds: kinds, Zone: s.Location()}
	if s.format() == CMA {
		traits.Encoding = "gb18030"
	}
	return traits
}

// CMACommands returns the rules for a device that takes CMA's commands. Only an addressed device takes
// DI,YTMP,000 for a question: a plain one would change its type.
func CMACommands(addressed bool) *plugins.CommandRules {
	const address, numbers = `,Y[A-Z0-9]{3,6},[A-Z0-9]{3}`, `[-0-9:, ]*`
	// A report takes only times and frame ids. A setting is read when it stands alone, and changed by any argument.
	reports := `(READDATA|DOWN|AUTOCHECK|STAT|HELP|DMGD|DMRD|DHGD|DHRD)([, ]` + numbers + `|` + address + `(,` + numbers + `)?)?`
	settings := `(DATE|TIME|DATETIME|SETCOM|SETCOMWAY|FTD|QZ|ST|DI|ID|LAT|LONG)`
	if addressed {
		settings += `(` + address + `)?`
	}
	return &plugins.CommandRules{Reads: []string{reports, settings}, SetsClock: "DATETIME"}
}
