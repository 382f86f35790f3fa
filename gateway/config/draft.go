package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// A Draft is a section of a config that is yet to be written.
type Draft struct {
	Name     string
	Settings []any // keys and values in turn
	Comments []string
}

// Get returns the value of a setting, or nil.
func (d *Draft) Get(key string) any {
	for pair := range slices.Chunk(d.Settings, 2) {
		if pair[0] == key && !isUnset(pair[1]) {
			return pair[1]
		}
	}
	return nil
}

// Set gives a setting its value. Nil removes it.
func (d *Draft) Set(key string, value any) {
	for pair := range slices.Chunk(d.Settings, 2) {
		if pair[0] == key {
			pair[1] = value
			return
		}
	}
	d.Settings = append(d.Settings, key, value)
}

// Default gives a setting its value, unless it has one.
func (d *Draft) Default(key string, value any) {
	if d.Get(key) == nil {
		d.Set(key, value)
	}
}

// String returns the text of the section.
func (d *Draft) String() string {
	text := Section(d.Name, d.Settings...)
	for _, comment := range d.Comments {
		text += "# " + comment + "\n"
	}
	return text
}

// Section returns the text of a section. It takes keys and values in turn, and leaves out those that are not set.
func Section(name string, settings ...any) string {
	var text strings.Builder
	text.WriteString("\n[" + name + "]\n")
	for pair := range slices.Chunk(settings, 2) {
		if !isUnset(pair[1]) {
			_ = toml.NewEncoder(&text).SetTablesInline(true).Encode(map[string]any{fmt.Sprint(pair[0]): pair[1]}) // plain values always encode
		}
	}
	return text.String()
}

func isUnset(value any) bool { return value == nil || reflect.ValueOf(value).IsZero() }
