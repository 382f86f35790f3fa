package plugins

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"
)

// AppendJSON appends the envelope as one JSON object, without a line end: each header under its
// name, then "kind", "level" and "input", then "body", or "body_base64" if it is not UTF-8.
// A nil Body is left out.
func (e *Envelope) AppendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	for _, h := range e.Headers {
		dst = append(appendMember(dst, h.Name, h.Value), ',')
	}
	dst = append(appendMember(dst, "kind", e.Kind), ',')
	dst = append(appendMember(dst, "level", e.Level), ',')
	dst = appendMember(dst, "input", e.Input)
	switch {
	case e.Body == nil:
	case utf8.Valid(e.Body):
		dst = appendMember(append(dst, ','), "body", string(e.Body))
	default:
		dst = append(base64.StdEncoding.AppendEncode(append(dst, `,"body_base64":"`...), e.Body), '"')
	}
	return append(dst, '}')
}

func appendMember(dst []byte, name, value string) []byte {
	return appendString(append(appendString(dst, name), ':'), value)
}

func appendString(dst []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(s) // a string always marshals
			return append(dst, quoted...)
		}
	}
	return append(append(append(dst, '"'), s...), '"')
}

// MarshalJSON gives the form of AppendJSON.
func (e Envelope) MarshalJSON() ([]byte, error) { return e.AppendJSON(nil), nil }

// UnmarshalJSON reads the form of AppendJSON. Headers that are not among the 22 follow them, sorted.
func (e *Envelope) UnmarshalJSON(data []byte) error {
	var members map[string]string
	if err := json.Unmarshal(data, &members); err != nil {
		return err
	}
	*e = NewEnvelope("", nil)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		value := members[name]
		switch name {
		case "kind":
			e.Kind = value
		case "level":
			e.Level = value
		case "input":
			e.Input = value
		case "body":
			e.Body = append([]byte{}, value...)
		case "body_base64":
			body, err := base64.StdEncoding.DecodeString(value)
			if err != nil {
				return fmt.Errorf("body_base64: %w", err)
			}
			e.Body = body
		default:
			if f, ok := FieldNamed(name); ok {
				e.Set(f, value)
			} else {
				e.Headers = append(e.Headers, Header{name, value})
			}
		}
	}
	return nil
}
