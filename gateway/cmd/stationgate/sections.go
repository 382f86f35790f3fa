package main

import (
	"cmp"

	"stationgate/gateway/config"
)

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
