package broker

import "strings"

// SafeName makes a value fit for a routing key or a topic's name. It keeps ASCII letters, digits,
// dots and hyphens, and puts an underscore for any other character.
func SafeName(value string) string {
	return strings.Map(func(r rune) rune {
		if r == '.' || r == '-' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, value)
}
