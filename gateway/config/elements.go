package config

import (
	"maps"
	"math"
	"slices"
	"strings"

	"stationgate/plugins"
)

// ElementsOf returns the site's elements that hold for an input, by code. One that is written as
// [element."INPUT/CODE"] holds for that input alone, and replaces [element.CODE].
func (c *Config) ElementsOf(input string) map[string]plugins.Element {
	elements := maps.Clone(c.Elements)
	for key, e := range c.Elements {
		if code, ok := strings.CutPrefix(key, input+"/"); ok {
			elements[code] = e
		}
	}
	return elements
}

func (l *loader) validateElements() {
	inputs := append(slices.Collect(maps.Keys(l.config.Inputs)), SubmitInput)
	for key, e := range l.config.Elements {
		if input, _, ok := strings.Cut(key, "/"); ok && !slices.Contains(inputs, input) {
			l.report(l.config.problem([]string{"element", key}, "there is no input "+input+"; "+Suggest(input, inputs)))
		}
		// The test is written this way round so that it also refuses nan.
		if e.Scale != nil && !(1e-12 <= math.Abs(*e.Scale) && math.Abs(*e.Scale) <= 1e12) {
			l.report(l.config.problem([]string{"element", key, "scale"}, "give the factor for the instrument's number, from 1e-12 to 1e12, such as 0.1 for tenths"))
		}
	}
}
