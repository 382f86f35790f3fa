package bulletin

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// isLabelGroup reports whether a pattern's group labels the bulletin. Any other named group is a value.
func isLabelGroup(name string) bool { return name == "station" || name == "time" || name == "device" }

// ValueGroups returns the pattern and the numbers of its groups that are values, or nil if it has none.
// Package decode finds it on any config that embeds the settings.
func (s Settings) ValueGroups() (pattern *regexp.Regexp, groups []int) {
	k := newCapture(s.Pattern, s.TimeLayout)
	if k == nil {
		return nil, nil
	}
	for i, name := range k.pattern.SubexpNames() {
		if name != "" && !isLabelGroup(name) {
			pattern, groups = k.pattern, append(groups, i)
		}
	}
	return pattern, groups
}

// validateGroup refuses a group that was probably meant as a label. Taken for a value, it would leave every
// bulletin with the wrong station or time. In a file's name no group can be a value.
func validateGroup(name string, mayBeValue bool) error {
	if name == "" || isLabelGroup(name) {
		return nil
	}
	word := strings.ToLower(strings.ReplaceAll(name, "_", ""))
	mistaken := slices.Contains([]string{"date", "datetime", "timestamp", "times", "stationid", "deviceid"}, word) ||
		lettersApart(word, "time") == 0 || lettersApart(word, "station") <= 2 || lettersApart(word, "device") <= 2
	switch {
	case !mayBeValue:
		return fmt.Errorf("pattern: the group %q is none of station, time and device", name)
	case mistaken:
		return fmt.Errorf("pattern: the group %q is none of station, time and device, but is very like one; mend it, or give a value another name", name)
	}
	return nil
}

// lettersApart counts the letters that only one of two words has, whatever their order.
func lettersApart(a, b string) (n int) {
	for _, letter := range a {
		before := len(b)
		if b = strings.Replace(b, string(letter), "", 1); len(b) == before {
			n++
		}
	}
	return n + len(b)
}
