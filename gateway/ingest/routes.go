package ingest

import (
	"maps"
	"path"
	"slices"
	"strings"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/gateway/gaps"
	"stationgate/plugins"
)

// Routes is a config, made ready for deciding which sinks are owed each bulletin.
type Routes struct {
	Config  *config.Config
	filters []filter // by name
}

type filter struct {
	sink           string
	primary        *filter // for a fallback
	match, exclude []pattern
	traits         plugins.Traits
	station        string // the gateway's own
}

// pattern is a wildcard for one of a bulletin's labels.
type pattern struct{ label, wildcard string }

func newRoutes(cfg *config.Config) *Routes {
	r := &Routes{Config: cfg}
	filterOf := func(name string) filter {
		sink := cfg.Sinks[name]
		return filter{
			sink: name, match: parsePatterns(sink.Match), exclude: parsePatterns(sink.Exclude),
			traits: plugins.TraitsOf(sink.Plugin), station: cfg.Station.ID,
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Sinks)) {
		f := filterOf(name)
		if primary := cfg.Sinks[name].FallbackFor; primary != "" {
			f.primary = new(filterOf(primary))
		}
		r.filters = append(r.filters, f)
	}
	return r
}

func parsePatterns(texts []string) (patterns []pattern) {
	for _, text := range texts {
		label, wildcard, labelled := strings.Cut(text, ":")
		if !labelled {
			label, wildcard = "kind", text
		}
		patterns = append(patterns, pattern{strings.ToLower(label), wildcard})
	}
	return patterns
}

func (p pattern) matches(s *envelope.Sealed) bool {
	value := s.Kind
	switch p.label {
	case "type":
		value = s.Type
	case "station":
		value = s.Station
	case "input":
		value = s.Input
	}
	ok, _ := path.Match(p.wildcard, value) // a malformed wildcard matches nothing
	return ok
}

func anyMatches(patterns []pattern, s *envelope.Sealed) bool {
	return slices.ContainsFunc(patterns, func(p pattern) bool { return p.matches(s) })
}

func (f *filter) passes(s *envelope.Sealed) bool {
	return (len(f.match) == 0 || anyMatches(f.match, s)) && !anyMatches(f.exclude, s) && !f.unrequested(s)
}

// unrequested reports whether the sink takes such a bulletin only on request, and no pattern names its kind or Type.
func (f *filter) unrequested(s *envelope.Sealed) bool {
	if !slices.Contains(f.traits.OnRequest, s.Kind) || f.traits.OwnResults && s.Kind == plugins.Result && s.Sender == f.station {
		return false
	}
	return !slices.ContainsFunc(f.match, func(p pattern) bool { return (p.label == "kind" || p.label == "type") && p.matches(s) })
}

// Unrequested reports whether a sink passes over the bulletin by default. It is then no mistake that none matches it.
// That never holds for what an input has read, whatever kind the site has given it.
func (r *Routes) Unrequested(s *envelope.Sealed) bool {
	if _, isRead := r.Config.Inputs[s.Input]; isRead || s.Input == config.SubmitInput {
		return false
	}
	return slices.ContainsFunc(r.filters, func(f filter) bool { return f.unrequested(s) })
}

// SinksFor appends the sinks that match a bulletin, and the one named by also whether it does or not.
// A fallback gets only what its primary gets.
func (r *Routes) SinksFor(dst []string, s *envelope.Sealed, also string) []string {
	for i := range r.filters {
		f := &r.filters[i]
		if f.sink == also || (f.passes(s) && (f.primary == nil || f.primary.sink == also || f.primary.passes(s))) {
			dst = append(dst, f.sink)
		}
	}
	return dst
}

// Takes reports whether a sink is owed the bulletins of a series.
func (r *Routes) Takes(sink string, id gaps.ID) bool {
	typical := envelope.Sealed{Kind: id.Kind, Labels: envelope.Labels{Type: r.Config.Kinds[id.Kind].Type, Station: id.Station, Input: id.Input}}
	return slices.Contains(r.SinksFor(nil, &typical, ""), sink)
}
