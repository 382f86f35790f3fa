package config

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"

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
func (o Outline) TOML() []byte {
	var w outlineWriter
	w.WriteString("# After a change: stationgate check, then stationgate reload.\n")
	w.WriteString("# Every setting is described in docs/configuration.md.\n")
	w.section("station", "id", o.Station, "province", o.Province, "level", o.Level)
	w.section("spool", "dir", o.Spool)
	if o.Device != "" {
		w.section("input.aws", "type", "serial", "device", o.Device, "baud", o.Baud,
			"format", o.Format, "timezone", o.Timezone, "dialect", o.Dialect, "devices", o.Devices)
		if o.Dialect == "" {
			w.WriteString("# dialect = 'plain'   # to poll the device and fill gaps; without one the gateway only listens\n")
		}
	}
	if o.Folder != "" {
		w.section("input.folder", "type", "files", "dir", o.Folder)
		w.WriteString("# ignore_older = '1d'   # or else the first start sends every file that is there\n")
	}
	if o.PasswordFile != "" || o.Password != "" {
		o.Username = cmp.Or(o.Username, o.Station)
	}
	if len(o.AMQP) > 0 {
		w.section("sink.province", "type", "amqp", "urls", o.AMQP,
			"username", cmp.Or(o.Username, o.Station), "password", o.Password, "password_file", o.PasswordFile)
		w.WriteString("# commands = true   # to take commands from the centre\n")
	}
	if len(o.Kafka) > 0 {
		w.section("sink.kafka", "type", "kafka", "brokers", o.Kafka, "topic", o.Topic,
			"username", o.Username, "password", o.Password, "password_file", o.PasswordFile)
	}
	if o.Outbox != "" {
		w.section("sink.outbox", "type", "file", "dir", o.Outbox)
	}
	return w.Bytes()
}

type outlineWriter struct{ bytes.Buffer }

// section writes keys and values in turn, and leaves out those that are not set.
func (w *outlineWriter) section(name string, settings ...any) {
	fmt.Fprintf(w, "\n[%s]\n", name)
	for i := 0; i < len(settings); i += 2 {
		if key, value := fmt.Sprint(settings[i]), settings[i+1]; !reflect.ValueOf(value).IsZero() {
			line, _ := toml.Marshal(map[string]any{key: value}) // strings and numbers always marshal
			w.Write(line)
		}
	}
}
