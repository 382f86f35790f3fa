package config

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"stationgate/plugins"
)

const maxWindow = 1 << 16

func (l *loader) validateSink(name string, s *Sink) {
	key := "sink." + name + "."
	l.oneOf(key+"order", &s.Order, OldestFirst, FreshFirst)
	if s.Window < 1 || s.Window > maxWindow {
		l.fault(key+"window", "%d is not from 1 to %d", s.Window, maxWindow)
	}
	if s.Retry == 0 {
		l.fault(key+"retry", `must be longer than nothing, such as "10s"`)
	}
	if s.Timeout == 0 {
		l.fault(key+"timeout", `must be longer than nothing, such as "15s"`)
	}
	for i := range s.Match {
		l.validatePattern(key+"match", &s.Match[i])
	}
	for i := range s.Exclude {
		l.validatePattern(key+"exclude", &s.Exclude[i])
	}
	l.validateTraits(key, s)
	l.validateBundle(key, s)
	l.validateFallback(name, s)
	l.validateReport(key, s)
	l.validateRenames(key, s)
}

func (l *loader) validateTraits(key string, s *Sink) {
	traits := plugins.TraitsOf(s.Plugin)
	if s.Compress && !traits.Encoding {
		l.fault(key+"compress", "this %s sink cannot mark a body as compressed; remove the setting", s.Type)
	}
	if s.Commands && !traits.Commands {
		l.fault(key+"commands", "this %s sink has no source of commands; give it one, or remove the setting", s.Type)
	}
	l.oneOf(key+"balance", &s.Balance, Failover, RoundRobin, Random, LeastBusy, Fastest)
	if s.Balance != Failover && len(traits.Endpoints) < 2 {
		l.fault(key+"balance", "there are not several endpoints to choose from; add one, or remove the setting")
	}
	switch {
	case len(s.Weights) == 0:
	case s.Balance != Random:
		l.fault(key+"weights", `they count only with balance = "random"; set that, or remove them`)
	case len(s.Weights) != len(traits.Endpoints):
		l.fault(key+"weights", "there are %d for %d endpoints; give one for each", len(s.Weights), len(traits.Endpoints))
	case slices.Min(s.Weights) < 1 || slices.Max(s.Weights) > 1e6:
		l.fault(key+"weights", "each must be from 1 to 1000000")
	}
}

func (l *loader) validateFallback(name string, s *Sink) {
	key := "sink." + name + "."
	if s.FallbackFor == "" {
		for _, needless := range []string{"after", "counts_as_delivery"} {
			if child(child(child(l.config.source, "sink"), name), needless) != nil {
				l.fault(key+needless, "this counts only with fallback_for; name the sink that this one stands in for, or remove it")
			}
		}
		return
	}
	others := slices.DeleteFunc(slices.Collect(maps.Keys(l.config.Sinks)), func(n string) bool { return n == name })
	s.FallbackFor = spelling(s.FallbackFor, others)
	switch primary, exists := l.config.Sinks[s.FallbackFor]; {
	case strings.EqualFold(s.FallbackFor, name):
		l.fault(key+"fallback_for", "a sink cannot stand in for itself; name another")
	case !exists:
		l.fault(key+"fallback_for", "there is no sink %q; %s", s.FallbackFor, Suggest(s.FallbackFor, others))
	case primary.FallbackFor != "":
		l.fault(key+"fallback_for", "%q is a fallback itself; name a sink that is not", s.FallbackFor)
	}
}

// validatePattern refuses a pattern that can match nothing, since that is a mistake which would
// otherwise show only as missing data.
func (l *loader) validatePattern(key string, pattern *string) {
	field, glob, prefixed := strings.Cut(*pattern, ":")
	if !prefixed {
		field, glob = "kind", field
	}
	field, glob = strings.ToLower(strings.TrimSpace(field)), strings.TrimSpace(glob)
	if _, err := path.Match(glob, ""); err != nil || glob == "" {
		l.fault(key, `%q is not a pattern, such as "surface-*"`, *pattern)
		return
	}
	var values []string
	switch field {
	case "kind":
		values = slices.Collect(maps.Keys(l.config.Kinds))
	case "type":
		for _, kind := range l.config.Kinds {
			values = append(values, kind.Type, kind.BUFRType)
		}
		values = slices.DeleteFunc(values, func(t string) bool { return t == "" })
	case "input":
		values = append(slices.Collect(maps.Keys(l.config.Inputs)), SubmitInput)
	case "station": // bulletins can come from any
	default:
		l.fault(key, "%q is not something to match on; %s", field, Suggest(field, []string{"kind", "type", "station", "input"}))
		return
	}
	if field != "station" {
		var err error
		if glob, err = Pattern(glob, field, values); err != nil {
			l.fault(key, "%v", err)
		}
	}
	if *pattern = glob; prefixed {
		*pattern = field + ":" + glob
	}
}

// Pattern returns the wildcard in the letter case in which it matches one of values. If there is
// none, the error calls the values by noun.
func Pattern(glob, noun string, values []string) (string, error) {
	for _, try := range []string{spelling(glob, values), strings.ToLower(glob), strings.ToUpper(glob)} {
		if slices.ContainsFunc(values, func(v string) bool { ok, _ := path.Match(try, v); return ok }) {
			return try, nil
		}
	}
	return glob, fmt.Errorf("%q matches no %s; %s", glob, noun, Suggest(glob, values))
}

func (l *loader) validateRenames(key string, s *Sink) {
	// The JSON form of an envelope has these beside the headers.
	taken := map[string]bool{"kind": true, "level": true, "input": true, "body": true, "body_base64": true}
	claim := func(setting, name, value string) {
		l.validateHeader(key+setting, name, value)
		if taken[name] {
			l.fault(key+setting, "the name %q is taken; choose another", name)
		}
		taken[name] = true
	}
	var standard []string
	for f := range plugins.Field(plugins.Fields) {
		standard = append(standard, f.String())
	}
	renames := map[string]string{}
	for from, to := range s.RenameHeaders {
		if from = spelling(from, standard); !slices.Contains(standard, from) && !strings.HasPrefix(from, plugins.AuxPrefix) {
			l.fault(key+"rename_headers", "there is no header %q; %s", from, Suggest(from, standard))
		}
		if _, twice := renames[from]; twice {
			l.fault(key+"rename_headers", "%s is renamed twice; keep one", from)
		}
		renames[from] = to
	}
	for _, name := range standard {
		_, renamed := renames[name]
		taken[name] = !renamed
	}
	for _, from := range slices.Sorted(maps.Keys(renames)) {
		claim("rename_headers", renames[from], "")
	}
	for name, value := range s.AddHeaders {
		claim("add_headers", name, value)
	}
	if len(renames) > 0 {
		s.RenameHeaders = renames
	}
}

func (l *loader) validateReport(key string, s *Sink) {
	switch every := s.Report.Std(); {
	case every == 0:
	case every < time.Second || every > 24*time.Hour:
		l.fault(key+"report", `must be from a second to a day, such as "10m"`)
	case s.FallbackFor != "":
		l.fault(key+"report", "what a fallback confirms is not recorded, so it cannot be reported; set this on %s", s.FallbackFor)
	case l.config.Station.ID == "":
		l.fault(key+"report", "a report is about the gateway's own station; give [station] an id, or remove the setting")
	}
}
