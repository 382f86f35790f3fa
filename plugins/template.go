package plugins

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
)

// Template is text in which {IIIII}, {Type} or any other header's name, {kind}, {level} and {input}
// stand for an envelope's values, and {yyyy}, {MM}, {dd}, {HH} and {mm} for the parts of its OBSTime.
// It serves for routing keys, topics, paths and URLs.
type Template struct {
	parts []templatePart
	end   string // the text after the last placeholder
}

// A templatePart is a placeholder, and the text before it.
type templatePart struct {
	text  string
	value func(*Envelope) string
}

// ParseTemplate compiles a template.
func ParseTemplate(text string) (Template, error) {
	var parts []templatePart
	for strings.Contains(text, "{") {
		before, rest, _ := strings.Cut(text, "{")
		name, rest, closed := strings.Cut(rest, "}")
		if !closed {
			return Template{}, fmt.Errorf("a { has no closing }")
		}
		value := placeholder(name)
		if value == nil {
			return Template{}, fmt.Errorf("{%s} is not kind, level, input, yyyy, MM, dd, HH, mm or one of the headers %v", name, fieldNames)
		}
		parts, text = append(parts, templatePart{before, value}), rest
	}
	return Template{parts, text}, nil
}

func placeholder(name string) func(*Envelope) string {
	switch name {
	case "kind":
		return func(e *Envelope) string { return e.Kind }
	case "level":
		return func(e *Envelope) string { return e.Level }
	case "input":
		return func(e *Envelope) string { return e.Input }
	case "yyyy", "MM", "dd", "HH", "mm":
		// The site chooses the layout of OBSTime, whereas batchID always has the same time in this one.
		const layout = "yyyyMMddHHmm"
		at := strings.Index(layout, name)
		return func(e *Envelope) string {
			if observed := cmp.Or(e.Minute, e.Get(BatchID)); len(observed) == len(layout) {
				return observed[at : at+len(name)]
			}
			return ""
		}
	}
	if f, ok := FieldNamed(name); ok {
		return func(e *Envelope) string { return e.Get(f) }
	}
	return nil
}

// Expand fills the template in. Each value goes through escape, which must leave it unable to
// change the meaning of the text around it.
func (t Template) Expand(e *Envelope, escape func(string) string) string {
	out := make([]byte, 0, 128)
	for _, p := range t.parts {
		out = append(append(out, p.text...), escape(p.value(e))...)
	}
	return string(out) + t.end
}

// Root returns the folder under which all that a path names lies: the path itself or, if it is a
// template, the folders before the first one with a placeholder.
func (p Path) Root() Path {
	if before, _, isTemplate := strings.Cut(string(p), "{"); isTemplate {
		return Path(filepath.Dir(before))
	}
	return p
}

// IsName reports whether s can stand as one word of a key, topic, path or URL: 1 to 64 ASCII
// letters, digits, hyphens and underscores. The gateway sends no IIIII, CCCC, kind, level or input
// that is not a name, and no Type that is not names joined by dots.
func IsName(s string) bool {
	for i := range len(s) {
		c := s[i]
		if (c|0x20 < 'a' || c|0x20 > 'z') && (c < '0' || c > '9') && c != '-' && c != '_' {
			return false
		}
	}
	return s != "" && len(s) <= 64
}

// IsDottedName reports whether s is names joined by dots, and short enough for a routing key.
func IsDottedName(s string) bool {
	for word := range strings.SplitSeq(s, ".") {
		if !IsName(word) {
			return false
		}
	}
	return len(s) <= 128
}
