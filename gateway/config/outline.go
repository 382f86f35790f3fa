package config

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/pelletier/go-toml/v2"
)

// Outline is the few facts from which a first config is written.
type Outline struct {
	Station, Province, Level string
	Spool                    string

	Device, Format, Dialect, Timezone string
	Baud                              int
	Devices                           []string
	Folder                            string

	AMQP, Kafka            []string
	Topic                  string
	Username, PasswordFile string
	Password               string // goes into the text itself
	Outbox                 string
}

// HasSink reports whether bulletins would have somewhere to go.
func (o Outline) HasSink() bool { return len(o.AMQP)+len(o.Kafka) > 0 || o.Outbox != "" }

// TOML returns the text of the config.
func (o Outline) TOML(p Plugins) []byte {
	return []byte("# After a change: stationgate check, then stationgate reload.\n" +
		"# Every setting is described in docs/configuration.md.\n" +
		Section("station", "id", o.Station, "province", o.Province, "level", o.Level) + Section("spool", "dir", o.Spool) + p.Sections(o))
}

// Section returns the text of a section. It takes keys and values in turn, and leaves out those that are not set.
func Section(name string, settings ...any) string {
	text := "\n[" + name + "]\n"
	for pair := range slices.Chunk(settings, 2) {
		if !reflect.ValueOf(pair[1]).IsZero() {
			line, _ := toml.Marshal(map[string]any{fmt.Sprint(pair[0]): pair[1]}) // strings and numbers always marshal
			text += string(line)
		}
	}
	return text
}
