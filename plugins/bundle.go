package plugins

import (
	"slices"
	"strings"
)

// Bundles go to a destination of their own, so that a consumer that knows only CTS2.0 never gets one.
// These are added to the name of an AMQP exchange, and to that of a Kafka topic or an HTTP path.
const (
	BundleExchange = ".BUNDLES"
	BundleSuffix   = ".bundles"
)

// SentHeaders returns the headers that go out with the body. A bundle has none.
func (e *Envelope) SentHeaders() []Header {
	if e.Bundle {
		return nil
	}
	return e.Headers
}

// BundlePlaceholders lists the placeholders that have one value for all the bulletins of a bundle.
const BundlePlaceholders = "{CCCC} {IIIII} {Type} {kind} {level}"

// SuitsBundles reports whether a template has no other placeholders than BundlePlaceholders.
func SuitsBundles(template string) bool {
	return !slices.ContainsFunc(strings.Split(template, "{")[1:], func(part string) bool {
		name, _, _ := strings.Cut(part, "}")
		return !strings.Contains(BundlePlaceholders, "{"+name+"}")
	})
}
