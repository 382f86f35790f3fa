package config

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"stationgate/gateway/stationlist"
	"stationgate/plugins"
)

const nameRule = "1 to 64 ASCII letters, digits, hyphens and underscores"

// validate checks the settings against their ranges and each other, and normalises their letter case.
func (l *loader) validate() {
	c := l.config
	l.readLists()
	l.validateStation(&c.Station)
	l.validateAdmin(&c.Admin)
	if c.Spool.Dir == "" {
		l.fault("spool.dir", "required, such as /var/lib/stationgate")
	}
	l.oneOf("spool.when_full", &c.Spool.WhenFull, Pause, DropOldest)
	l.oneOf("log.level", &c.Log.Level, "debug", "info", "warn", "error")
	l.oneOf("log.format", &c.Log.Format, "text", "json")
	l.validateNotify(&c.Notify)
	l.validateEnvelope(c.Envelope)
	l.validateElements()
	for name, kind := range c.Kinds {
		l.validateKind("kind."+name, kind)
	}
	for name, input := range c.Inputs {
		l.validateAux("input."+name+".aux", input.Aux)
		l.validateKindNames(name)
		if err := checkEncoding(input.Encoding); err != nil {
			l.fault("input."+name+".encoding", "%v", err)
		}
		if slices.ContainsFunc(input.Allow, func(s string) bool { return strings.TrimSpace(s) == "" || strings.Contains(s, "*") }) {
			l.fault("input."+name+".allow", `an entry is empty or a wildcard; each names one command, such as "DATETIME"`)
		}
		if input.Backfill.Std() > 31*24*time.Hour {
			l.fault("input."+name+".backfill", `gaps are remembered for 31 days; give at most "31d"`)
		}
	}
	for name, sink := range c.Sinks {
		if sink.Plugin != nil {
			l.validateSink(name, &sink)
			c.Sinks[name] = sink
		}
	}
	if sinks := child(c.source, "sink"); len(c.Sinks) == 0 && (sinks == nil || len(sinks.Items) == 0) {
		l.fault("sink", `bulletins have nowhere to go; add a section such as [sink.province], with type = "amqp"`)
	}
}

func (l *loader) oneOf(key string, value *string, choices ...string) {
	if *value = spelling(*value, choices); !slices.Contains(choices, *value) {
		l.fault(key, "%q is not known; %s", *value, Suggest(*value, choices))
	}
}

func (l *loader) validateStation(s *plugins.Station) {
	s.ID, s.Province = strings.TrimSpace(s.ID), strings.ToUpper(strings.TrimSpace(s.Province))
	switch {
	case s.ID == "" && l.config.onlyReceives():
	case s.ID == "":
		l.fault("station.id", `required: the station's number (IIIII), such as "57494"`)
	case !plugins.IsName(s.ID):
		l.fault("station.id", "%q is not %s", s.ID, nameRule)
	}
	switch {
	case s.Province == "" && s.ID == "" && l.config.onlyReceives():
	case s.Province == "":
		l.fault("station.province", `required: the province's four letters (CCCC), such as "BCWH"`)
	case !stationlist.IsProvince(s.Province):
		l.fault("station.province", `%q is not four letters, such as "BCWH"`, s.Province)
	}
	if s.Level = strings.ToUpper(s.Level); s.Level != "N" && s.Level != "P" {
		l.fault("station.level", `%q is neither "N" (national) nor "P" (regional)`, s.Level)
	}
	for _, id := range s.Also {
		if !plugins.IsName(id) {
			l.fault("station.also", "%q is not %s", id, nameRule)
		}
	}
}

func (l *loader) validateAdmin(a *Admin) {
	if a.Listen != "" {
		_, port, err := net.SplitHostPort(a.Listen)
		if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
			l.fault("admin.listen", `expected an address and a port, such as "127.0.0.1:9470", or "" for no page`)
		}
	}
	for _, host := range a.Hosts {
		if !plugins.IsDottedName(host) {
			l.fault("admin.hosts", `expected bare host names, such as "station.example", without http:// or a port`)
		}
	}
}

func (l *loader) validateEnvelope(e Envelope) {
	if !plugins.IsDottedName(e.Receiver) {
		l.fault("envelope.receiver", `%q is not a name, such as "BABJ"`, e.Receiver)
	}
	rest := e.TimeLayout
	for _, part := range []string{"yyyy", "MM", "dd", "HH", "mm"} {
		if strings.Count(rest, part) != 1 {
			l.fault("envelope.time_layout", `%q needs %s, once and in that letter case, as in "yyyy-MM-dd HH:mm:ss"`, e.TimeLayout, part)
			return
		}
		rest = strings.Replace(rest, part, "", 1)
	}
	if rest = strings.Replace(rest, "ss", "", 1); strings.ContainsFunc(rest, func(r rune) bool {
		return r < unicode.MaxASCII && !strings.ContainsRune("-/:., TZ", r)
	}) {
		l.fault("envelope.time_layout", `beside yyyy MM dd HH mm ss, %q may hold only spaces and - / : . , T Z`, e.TimeLayout)
	}
	l.validateAux("envelope.aux", e.Aux)
}

func (l *loader) validateAux(key string, frames map[string]string) {
	for name, value := range frames {
		l.validateHeader(key, name, value)
	}
}

func (l *loader) validateHeader(key, name, value string) {
	if !plugins.IsDottedName(name) {
		l.fault(key, "the name %q is not ASCII letters, digits, hyphens and underscores, joined by dots", name)
	}
	if strings.ContainsFunc(value, unicode.IsControl) {
		l.fault(key, "the value of %q has a line break or another control character; remove it", name)
	}
}

func (l *loader) validateKind(key string, k Kind) {
	const example = `"A.0001.0044.R001"`
	switch {
	case k.Type == "":
		advice := "a new kind needs one, such as " + example
		if meant := nearest(strings.TrimPrefix(key, "kind."), slices.Collect(maps.Keys(Default().Kinds))); meant != "" {
			advice += "; or did you mean [kind." + meant + "]?"
		}
		l.fault(key+".type", "required: %s", advice)
	case key == "kind."+plugins.Report && k.Type != Default().Kinds[plugins.Report].Type:
		l.fault(key+".type", "the kind report is the gateway's own, and its type is fixed; give your kind another name, here and in the inputs and sinks that name it")
	case !plugins.IsDottedName(k.Type):
		l.fault(key+".type", "%q is not names joined by dots, such as %s", k.Type, example)
	}
	if k.BUFRType != "" && !plugins.IsDottedName(k.BUFRType) {
		l.fault(key+".bufr_type", "%q is not names joined by dots, such as %s", k.BUFRType, example)
	}
	if k.Priority < 0 || k.Priority > 9 {
		l.fault(key+".priority", "%d is not from 0 (last) to 9 (first)", k.Priority)
	}
}

// validateKindNames checks the kinds that an input's settings name. A misspelt one would go up as "other".
func (l *loader) validateKindNames(input string) {
	named, kinds := plugins.InputTraitsOf(l.config.Inputs[input].Plugin).Kinds, slices.Collect(maps.Keys(l.config.Kinds))
	for key, kind := range named {
		if kind == plugins.Report {
			l.fault("input."+input+"."+key, "the kind report is the gateway's own; give your kind another name")
		} else if kind != "" && !slices.Contains(kinds, kind) {
			path := append([]string{"input", input}, strings.Split(key, ".")...)
			p := l.config.problem(path, fmt.Sprintf("there is no [kind.%s]; add one, or else %s", kind, Suggest(kind, kinds)))
			p.Key = strings.Join(path[:3], ".")
			l.report(p)
		}
	}
}
