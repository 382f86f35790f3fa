package config

import (
	"bytes"
	"cmp"
	"fmt"

	"golang.org/x/text/encoding/htmlindex"

	"stationgate/plugins"
)

// EncodingOf returns the name of the encoding in which an input's text is shown. Empty means UTF-8.
func (c *Config) EncodingOf(input string) string {
	return cmp.Or(c.Inputs[input].Encoding, plugins.InputTraitsOf(c.Inputs[input].Plugin).Encoding)
}

// checkEncoding fails unless Decode knows the name.
func checkEncoding(name string) error {
	if _, err := htmlindex.Get(cmp.Or(name, "utf-8")); err != nil {
		return fmt.Errorf(`%q is not an encoding, such as "utf-8", "gb18030" or "latin1"`, name)
	}
	return nil
}

// Decode returns data as text for a person to read, with U+FFFD in place of bytes that are not of the encoding.
// A name that it does not know means UTF-8.
func Decode(encoding string, data []byte) string {
	if known, err := htmlindex.Get(encoding); err == nil {
		data, _ = known.NewDecoder().Bytes(data) // a decoder replaces what it cannot read
	}
	return string(bytes.ToValidUTF8(data, []byte("\ufffd")))
}
