package plugins

import "math"

// Value is one measurement in a bulletin's body. Values are only for looking at, and never affect delivery.
type Value struct {
	Code         string  // as the instrument calls it; no two values of a body have the same
	Name, NameZH string  // in English and Chinese; empty if the code's meaning is not known
	Unit         string  // empty if it has none, or that is not known
	Number       float64 // NaN if the value is missing, or is text
	Text         string  // what the instrument wrote, if that is no number
	Raw          bool    // no scale is known, so Number is as the instrument wrote it
	Quality      string  // the instrument's own flag as a word, or Missing; empty if it gives none
}

// The qualities that keep a value from being used.
const (
	Missing = "missing"
	Wrong   = "wrong"
)

// Usable reports whether the value is a number that may be drawn, or exported as a metric.
func (v *Value) Usable() bool { return !math.IsNaN(v.Number) && v.Quality != Wrong }

// Element is what a site says about the values of one code. Whatever it leaves out stays as it is built in.
type Element struct {
	Name    string    `toml:"name"`
	NameZH  string    `toml:"name_zh"`
	Unit    *string   `toml:"unit"`
	Scale   *float64  `toml:"scale"`   // multiplies the number that the instrument wrote
	Missing []float64 `toml:"missing"` // numbers that the instrument writes when it has no value
	Hide    bool      `toml:"hide"`
}

// Decoder returns the values of a body, or none if it cannot read it. They are valid until the next call.
// It is for one goroutine.
type Decoder func(body []byte) []Value

// NewDecoder returns a Decoder for one input's bulletins, given the site's elements by code.
// The config is nil if the input has none.
type NewDecoder func(input InputConfig, elements map[string]Element) Decoder
