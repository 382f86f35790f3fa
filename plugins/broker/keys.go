package broker

import (
	"strings"

	"stationgate/plugins"
)

// AddressIn returns the words of a key that stand where its template has {CCCC}, {level} and {IIIII}. It stops
// at the first word that does not fit the template, so a key of another form gives nothing.
func AddressIn(key, template string) (a plugins.Address) {
	for want := range strings.SplitSeq(template, ".") {
		var got string
		switch got, key, _ = strings.Cut(key, "."); {
		case want == "{CCCC}":
			a.Province = got
		case want == "{level}":
			a.Level = got
		case want == "{IIIII}":
			a.Station = got
		case want == "{Type}": // A Type has dots of its own, so the words after it cannot be counted.
			return a
		case got != want && !strings.Contains(want, "{"):
			return a
		}
	}
	return a
}

// TopicRule follows a name for which IsTopic is false, in an error.
const TopicRule = "is not a topic's name: use up to 249 letters, digits, dots, hyphens and underscores"

// IsTopic reports whether Kafka takes name as a topic's.
func IsTopic(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= 249 && SafeName(name) == name
}
