// Stationgate carries a weather station's bulletins to the centre, and loses none.
//
// This package is the table of built-in plugins. It hands that to package cli, which does the rest.
package main

import (
	"cmp"
	_ "time/tzdata" // a station's PC may have no zone files

	"stationgate/gateway/cli"
	"stationgate/gateway/config"
	"stationgate/plugins"
	"stationgate/plugins/files"
	"stationgate/plugins/host"
	"stationgate/plugins/serial"
	"stationgate/sinks/amqp"
	"stationgate/sinks/file"
	"stationgate/sinks/http"
	"stationgate/sinks/kafka"
	"stationgate/sinks/pull"
)

// version is set by the build.
var version = "dev"

func main() { cli.Main(version, builtIn()) }

// builtIn is the one place that names every type of input and sink.
func builtIn() config.Plugins {
	return config.Plugins{
		Inputs: map[string]func() plugins.InputConfig{
			"serial": func() plugins.InputConfig { return serial.NewConfig() },
			"files":  func() plugins.InputConfig { return files.NewConfig() },
			"plugin": func() plugins.InputConfig { return host.NewInputConfig() },
		},
		Sinks: map[string]func() plugins.SinkConfig{
			"amqp":   func() plugins.SinkConfig { return amqp.NewConfig() },
			"kafka":  func() plugins.SinkConfig { return kafka.NewConfig() },
			"file":   func() plugins.SinkConfig { return file.NewConfig() },
			"http":   func() plugins.SinkConfig { return http.NewConfig() },
			"pull":   func() plugins.SinkConfig { return pull.NewConfig() },
			"plugin": func() plugins.SinkConfig { return host.NewSinkConfig() },
		},
		Ports:    serial.Ports,
		Sections: firstSections,
	}
}

// firstSections writes the inputs and sinks of the config that "stationgate init" makes.
func firstSections(o config.Outline) (text string) {
	if o.Device != "" {
		text += config.Section("input.aws", "type", "serial", "device", o.Device, "baud", o.Baud,
			"format", o.Format, "timezone", o.Timezone, "dialect", o.Dialect, "devices", o.Devices)
		if o.Dialect == "" {
			text += "# dialect = 'plain'   # to poll the device and fill gaps; without one the gateway only listens\n"
		}
	}
	if o.Folder != "" {
		text += config.Section("input.folder", "type", "files", "dir", o.Folder)
		text += "# ignore_older = '1d'   # or else the first start sends every file that is there\n"
	}
	if o.PasswordFile != "" || o.Password != "" {
		o.Username = cmp.Or(o.Username, o.Station)
	}
	if len(o.AMQP) > 0 {
		text += config.Section("sink.province", "type", "amqp", "urls", o.AMQP,
			"username", cmp.Or(o.Username, o.Station), "password", o.Password, "password_file", o.PasswordFile)
		text += "# commands = true   # to take commands from the centre\n"
	}
	if len(o.Kafka) > 0 {
		text += config.Section("sink.kafka", "type", "kafka", "brokers", o.Kafka, "topic", o.Topic,
			"username", o.Username, "password", o.Password, "password_file", o.PasswordFile)
	}
	if o.Outbox != "" {
		text += config.Section("sink.outbox", "type", "file", "dir", o.Outbox)
	}
	return text
}
