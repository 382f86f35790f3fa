package config

import (
	"maps"
	"slices"
	"time"

	"stationgate/plugins"
)

// maxBundleWait is the longest that a kind may wait for its bundles to fill.
const maxBundleWait = 24 * time.Hour

func (l *loader) validateBundle(key string, s *Sink) {
	if !s.Bundle {
		if len(s.BundleWait) > 0 {
			l.fault(key+"bundle_wait", "this counts only with bundle = true; set that, or remove it")
		}
		return
	}
	if !plugins.TraitsOf(s.Plugin).Bundles {
		l.fault(key+"bundle", "this %s sink cannot send bundles: that takes an amqp sink with a named exchange, or a kafka or http sink, "+
			"whose keys, topic and URLs have no other placeholders than %s", s.Type, plugins.BundlePlaceholders)
	}
	if len(s.RenameHeaders) > 0 {
		l.fault(key+"rename_headers", "a bundle has no headers to rename; set this on a sink of the receiver instead")
	}
	kinds, waits := slices.Sorted(maps.Keys(l.config.Kinds)), map[string]plugins.Duration{}
	for written, wait := range s.BundleWait {
		name := spelling(written, kinds)
		switch kind, known := l.config.Kinds[name]; {
		case !known:
			l.fault(key+"bundle_wait", "there is no kind %q; %s", name, Suggest(name, kinds))
		case name == plugins.Result:
			l.fault(key+"bundle_wait", "the results of commands are never bundled; remove %s", written)
		case wait.Std() > maxBundleWait:
			l.fault(key+"bundle_wait", `%s would wait for over a day; give less, such as "15m"`, name)
		case kind.Lifetime > 0 && wait >= kind.Lifetime:
			l.fault(key+"bundle_wait", "%s would expire while it waits; give less than its lifetime, %s", name, kind.Lifetime)
		}
		waits[name] = wait
	}
	if len(waits) > 0 {
		s.BundleWait = waits
	}
}
