// Stationgate carries a weather station's bulletins to the centre, and loses none.
//
// This package is the table of built-in plugins. It hands that to package cli, which does the rest.
package main

import (
	_ "time/tzdata" // a station's PC may have no zone files

	"stationgate/gateway/cli"
	"stationgate/gateway/config"
	"stationgate/plugins"
	amqpinput "stationgate/plugins/amqp"
	"stationgate/plugins/decode"
	"stationgate/plugins/files"
	"stationgate/plugins/host"
	kafkainput "stationgate/plugins/kafka"
	"stationgate/plugins/line"
	"stationgate/plugins/modbus"
	"stationgate/plugins/serial"
	"stationgate/sinks/amqp"
	"stationgate/sinks/file"
	"stationgate/sinks/ftp"
	"stationgate/sinks/http"
	"stationgate/sinks/kafka"
	"stationgate/sinks/pull"
	"stationgate/sinks/sftp"
)

// version is set by the build.
var version = "dev"

func main() { cli.Main(version, builtIn()) }

// builtIn is the one place that names every type of input and sink.
func builtIn() config.Plugins {
	return config.Plugins{
		Inputs: map[string]func() plugins.InputConfig{
			"serial": func() plugins.InputConfig { return serial.NewConfig() },
			"modbus": func() plugins.InputConfig { return modbus.NewConfig() },
			"files":  func() plugins.InputConfig { return files.NewConfig() },
			"amqp":   func() plugins.InputConfig { return amqpinput.NewConfig() },
			"kafka":  func() plugins.InputConfig { return kafkainput.NewConfig() },
			"plugin": func() plugins.InputConfig { return host.NewInputConfig() },
		},
		Sinks: map[string]func() plugins.SinkConfig{
			"amqp":   func() plugins.SinkConfig { return amqp.NewConfig() },
			"kafka":  func() plugins.SinkConfig { return kafka.NewConfig() },
			"file":   func() plugins.SinkConfig { return file.NewConfig() },
			"ftp":    func() plugins.SinkConfig { return ftp.NewConfig() },
			"sftp":   func() plugins.SinkConfig { return sftp.NewConfig() },
			"http":   func() plugins.SinkConfig { return http.NewConfig() },
			"pull":   func() plugins.SinkConfig { return pull.NewConfig() },
			"plugin": func() plugins.SinkConfig { return host.NewSinkConfig() },
		},
		NewDecoder: decode.New,

		Ports: line.Ports,
		Setup: setup,
	}
}
