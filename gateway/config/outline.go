package config

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
)

// Setup is what "stationgate init" and "stationgate probe" know of the built-in plugins.
type Setup struct {
	Offers  []Offer
	Example string // of init, with the offers' flags
	// Probe finds the input that suits a device. The draft has no name yet.
	Probe func(context.Context, ProbeRequest) (*Draft, error)
}

// ProbeRequest says where to look for a device, and how.
type ProbeRequest struct {
	Device     string
	Baud       int // 0 tries the usual speeds
	Addresses  []string
	Listen     time.Duration
	ListenOnly bool
	Say        func(text string)
}

// An Offer is a section that init can write.
type Offer struct {
	Section   string // such as "input.aws"
	Type      string
	Title     string     // for a list of sinks
	Questions []Question // An answer to the first chooses the offer.
	OnPort    bool       // that answer is a serial port, which can be probed
	// Finish adds the defaults and hints that suit the answers. It may be nil.
	Finish func(d *Draft, station string)
}

// A Question is one setting of an offer.
type Question struct {
	Key        string
	Flag, Help string // with no Flag, it is only asked. Offers may share one
	Ask        string // with none, it is asked only when the setting is wrong or missing
	Shape      Shape
	Choices    []string          // if set, the answer must be one of them
	When       func(*Draft) bool // if set, it says whether the earlier answers leave the question open
	File       string            // for a Password: the file beside the config in which it is kept
}

// Shape says how an answer becomes a value.
type Shape int

// The shapes.
const (
	Text     Shape = iota
	Number         // a whole number
	Place          // a path, which counts from the working folder
	Escaped        // text in which \r or \x02 stands for a control byte
	List           // several texts; a flag separates them by commas, or is repeated
	Repeated       // several texts that may hold commas
	Password       // not shown, and not written into the config
	Switch         // no value: the flag only chooses the offer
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

// ParseAnyway is LoadAnyway for text that is yet to be saved at path.
func ParseAnyway(path string, text []byte, p Plugins) (*Config, Problems) {
	l := read(path, text, p)
	return l.config, l.problems.sorted()
}
