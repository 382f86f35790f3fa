package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"stationgate/gateway/config"
	"stationgate/plugins/bulletin"
	"stationgate/plugins/probe"
)

// setup returns the sections that "stationgate init" offers, and the probe.
func setup() config.Setup {
	return config.Setup{Offers: slices.Concat(inputOffers(), sinkOffers()), Probe: probeDevice, Example: `
  sudo stationgate init --station 57494 --province BCWH --device /dev/ttyUSB0 --probe \
      --amqp amqps://mq.example:5671/ --password-file /etc/stationgate/amqp.password
  stationgate init --config ./stationgate.toml --station 57494 --province BCWH \
      --folder ./in --format toa5 --timezone +02:00 --outbox ./out --spool ./spool`}
}

func probeDevice(ctx context.Context, r config.ProbeRequest) (*config.Draft, error) {
	found, err := probe.Find(ctx, probe.Request(r))
	if err != nil {
		return nil, err
	}
	return &config.Draft{Settings: append([]any{"type", found.Type}, found.Settings...), Comments: found.Notes}, nil
}

// is returns a condition that holds when a setting has one of the values. "" stands for none.
func is(key string, values ...string) func(*config.Draft) bool {
	return func(d *config.Draft) bool {
		value, _ := d.Get(key).(string)
		return slices.Contains(values, strings.ToLower(value))
	}
}

func formatQuestions(ask string) []config.Question {
	formats, custom := strings.Join(bulletin.Formats(), ", "), is("format", bulletin.Custom)
	return []config.Question{
		{Key: "format", Flag: "format", Help: "the `format` of the device's bytes, or else of the folder's files: " + formats,
			Ask: fmt.Sprintf(ask, formats), Choices: bulletin.Formats()},
		{Key: "timezone", Flag: "timezone", Help: "the `zone` of their times, if not the format's usual one",
			Ask: "Time zone of the logger's clock, such as UTC or +02:00:", When: is("format", bulletin.TOA5)},
		{Key: "start", Flag: "start", Help: "the `marker` that starts a custom frame, such as \\x02",
			Ask: `Marker that starts a frame, such as \x02 (Enter for none):`, Shape: config.Escaped, When: custom},
		{Key: "end", Flag: "end", Help: "the `marker` that ends one",
			Ask: `Marker that ends a frame, such as \x03 (Enter for none):`, Shape: config.Escaped, When: custom},
		{Key: "idle_gap", Flag: "idle-gap", Help: "the `pause` that ends one",
			Ask: "Pause that ends a frame, such as 2s:", When: func(d *config.Draft) bool { return custom(d) && d.Get("start") == nil && d.Get("end") == nil }},
	}
}

// What is asked of any line.
const (
	askPort   = "Serial port, by its number, its path or tcp://host:port (Enter for none):"
	askBaud   = "Its speed (Enter for 9600):"
	askParity = "Its parity: none, even or odd (Enter for none):"
)

func inputOffers() []config.Offer {
	dialects, isCMA := []string{"plain", "addressed", "terminal"}, is("format", "", bulletin.CMA)
	return []config.Offer{{
		Section: "input.aws", Type: "serial", Title: "a collector or an instrument on a serial line", OnPort: true,
		Questions: slices.Concat([]config.Question{
			{Key: "device", Flag: "device", Help: "a serial `port` to read, or tcp://host:port",
				Ask: askPort, Shape: config.Place},
			{Key: "baud", Flag: "baud", Help: "its `speed`; by default 9600", Ask: askBaud, Shape: config.Number},
			{Key: "parity", Flag: "parity", Help: "its `parity`: none, even, odd, mark or space", Ask: askParity},
			{Key: "data_bits", Flag: "data-bits", Help: "its data `bits`; by default 8", Ask: "Its data bits (Enter for 8):",
				Shape: config.Number, When: is("parity", "even", "odd", "mark", "space")},
		}, formatQuestions("Its format: %s (Enter for cma):"), []config.Question{
			{Key: "dialect", Flag: "dialect", Help: "the `dialect` in which to poll a CMA device: " + strings.Join(dialects, ", "),
				Ask: "How to poll it: " + strings.Join(dialects, ", ") + " (Enter to only listen):", Choices: dialects, When: isCMA},
			{Key: "devices", Flag: "address", Help: "an `address` to poll or probe, such as YTMP,000; repeat it for each",
				Ask: "Their addresses, such as YTMP,000 YHMS,000:", Shape: config.Repeated, When: is("dialect", "addressed")},
			{Key: "requests", Flag: "request", Help: "a `line` that polls any other device, such as 0R0; repeat it for each",
				Ask: "Lines that poll it, such as 0R0 (Enter to only listen):", Shape: config.Repeated, When: func(d *config.Draft) bool { return !isCMA(d) }},
		}),
		Finish: func(d *config.Draft, _ string) {
			d.Default("baud", 9600)
			if d.Default("format", bulletin.CMA); isCMA(d) && d.Get("dialect") == nil && d.Get("requests") == nil {
				d.Comments = append(d.Comments, "dialect = 'plain'   # to poll the device and fill gaps; without one the gateway only listens")
			}
		},
	}, modbusOffer(), {
		Section: "input.folder", Type: "files", Title: "a folder in which they appear as files",
		Questions: append([]config.Question{
			{Key: "dir", Flag: "folder", Help: "a `folder` in which bulletins appear as files",
				Ask: "Folder in which bulletins appear as files (Enter for none):", Shape: config.Place},
		}, formatQuestions("Format of files that grow: %s (Enter if each file is one bulletin):")...),
		Finish: func(d *config.Draft, _ string) {
			d.Comments = append(d.Comments, "ignore_older = '1d'   # or else the first start sends every file that is there")
		},
	}}
}

// modbusOffer asks for one value of one unit.
func modbusOffer() config.Offer {
	const unit, value = "units.0.", "units.0.values.0."
	return config.Offer{
		Section: "input.mast", Type: "modbus", Title: "a Modbus sensor, over RTU or TCP", OnPort: true,
		Questions: []config.Question{
			{Key: "device", Flag: "modbus", Help: "the serial `port` of a Modbus unit, or tcp://host:port", Ask: askPort, Shape: config.Place},
			{Key: "baud", Flag: "baud", Ask: askBaud, Shape: config.Number, When: isLocal},
			{Key: "parity", Flag: "parity", Ask: askParity, When: isLocal},
			{Key: "protocol", Flag: "protocol", Help: "its `protocol` at a tcp:// address: tcp, which is the default, or rtu",
				Ask: "Its protocol: tcp, or rtu through a device server (Enter for tcp):", When: func(d *config.Draft) bool { return !isLocal(d) }},
			{Key: unit + "id", Flag: "unit", Help: "its `id`; by default 1", Ask: "The unit's id (Enter for 1):"},
			{Key: value + "name", Flag: "value", Help: "the `name` of a value to read from it", Ask: "Name of a value to read, such as air_temperature:"},
			{Key: value + "table", Flag: "table", Help: "that value's `table`: input or holding", Ask: "Its table: input or holding:"},
			{Key: value + "type", Flag: "type", Help: "its `type`, such as int16 or float32", Ask: "Its type, such as int16 or float32:"},
			{Key: value + "register", Flag: "register", Help: "its `register`, counted from 0", Ask: "Its register, counted from 0:"},
			{Key: value + "scale", Flag: "scale", Help: "its `scale`, such as 0.1 for tenths", Ask: "Its scale, such as 0.1 for tenths (Enter for 1):"},
		},
		Finish: func(d *config.Draft, _ string) {
			d.Default(unit+"id", "1")
			values := []any{takeTable(d, value)}
			first := takeTable(d, unit)
			first["values"] = values
			d.Set("units", []any{first})
			d.Comments = append(d.Comments, "Add the other values and units as docs/modbus.md shows.")
		},
	}
}

func isLocal(d *config.Draft) bool { return !strings.Contains(fmt.Sprint(d.Get("device")), "://") }

// takeTable takes the answers whose keys start with a prefix out of a draft. Those that read as numbers become numbers.
func takeTable(d *config.Draft, prefix string) map[string]any {
	table := map[string]any{}
	for pair := range slices.Chunk(d.Settings, 2) {
		key, within := strings.CutPrefix(fmt.Sprint(pair[0]), prefix)
		text, answered := pair[1].(string)
		if !within || !answered {
			continue
		}
		if n, err := strconv.Atoi(text); err == nil {
			table[key] = n
		} else if x, err := strconv.ParseFloat(text, 64); err == nil {
			table[key] = x
		} else {
			table[key] = text
		}
		pair[1] = nil
	}
	return table
}

// login returns the questions for a user and a password. The brokers' flags have no prefix.
func login(prefix, whose, askUser, file string, when func(*config.Draft) bool) []config.Question {
	return []config.Question{
		{Key: "username", Flag: prefix + "username", Help: whose + " `user`", Ask: askUser},
		{Key: "password_file", Flag: prefix + "password-file", Help: "a `file` that holds that user's password", Shape: config.Place},
		{Key: "password", Ask: "Its password (not shown):", Shape: config.Password, File: file,
			When: func(d *config.Draft) bool { return d.Get("password_file") == nil && when(d) }},
	}
}

func urls(flag, help, ask string) []config.Question {
	return []config.Question{{Key: "urls", Flag: flag, Help: help + "; repeat it for a standby", Ask: ask, Shape: config.Repeated}}
}

func sinkOffers() []config.Offer {
	const optionalUser = "Its user (Enter for none):"
	always, hasUser := func(*config.Draft) bool { return true }, func(d *config.Draft) bool { return d.Get("username") != nil }
	return []config.Offer{{
		Section: "sink.province", Type: "amqp", Title: "a RabbitMQ broker",
		Questions: append([]config.Question{
			{Key: "urls", Flag: "amqp", Help: "the `URL` of a RabbitMQ broker; repeat it for a standby",
				Ask: "RabbitMQ URL, such as amqps://mq.example:5671/:", Shape: config.List},
		}, login("", "if not the station's number, the brokers'", "Its user (Enter for the station's number):", "broker.password", always)...),
		Finish: func(d *config.Draft, station string) {
			d.Default("username", station)
			d.Comments = append(d.Comments, "commands = true   # to take commands from the centre")
		},
	}, {
		Section: "sink.kafka", Type: "kafka", Title: "a Kafka cluster",
		Questions: append([]config.Question{
			{Key: "brokers", Flag: "kafka", Help: "a Kafka broker, as `host:port`", Ask: "Kafka brokers, such as kafka.example:9092:", Shape: config.List},
			{Key: "topic", Flag: "topic", Help: "its `topic`; by default obs", Ask: "Its topic (Enter for obs):"},
		}, login("", "", optionalUser, "kafka.password", hasUser)...),
		Finish: func(d *config.Draft, station string) {
			if d.Default("topic", "obs"); d.Get("password_file") != nil {
				d.Default("username", station)
			}
		},
	}, {
		Section: "sink.outbox", Type: "file", Title: "a folder",
		Questions: []config.Question{{Key: "dir", Flag: "outbox", Help: "a `folder` to deliver files to", Ask: "Folder to deliver files to:", Shape: config.Place}},
	}, {
		Section: "sink.http", Type: "http", Title: "a web server",
		Questions: slices.Concat(urls("http", "a `URL` to post bulletins to", "URL to post to, such as https://obs.example/bulletins:"),
			login("http-", "its", optionalUser, "http.password", hasUser)),
	}, {
		Section: "sink.ftp", Type: "ftp", Title: "an FTP server, with or without TLS",
		Questions: slices.Concat(urls("ftp", "the `URL` of a folder on an FTP server", "FTP URL, such as ftp://ftp.example/in, or ftps:// for TLS:"),
			login("ftp-", "its", "Its user:", "ftp.password", hasUser)),
	}, {
		Section: "sink.sftp", Type: "sftp", Title: "an SFTP server",
		Questions: slices.Concat(urls("sftp", "the `URL` of a folder on an SFTP server", "SFTP URL, such as sftp://sftp.example/~/in:"), []config.Question{
			{Key: "host_key", Flag: "sftp-host-key", Help: "its `fingerprint`, which check --live shows",
				Ask: "Its fingerprint, SHA256:... (Enter to have `check --live` show it):"},
			{Key: "key_file", Flag: "sftp-key-file", Help: "the `file` of a private key to log in with",
				Ask: "File of a private key to log in with (Enter for a password):", Shape: config.Place},
		}, login("sftp-", "its", "Its user:", "sftp.password", is("key_file", ""))),
	}, {
		Section: "sink.pull", Type: "pull", Title: "a program on this machine that fetches them",
		Questions: []config.Question{{Flag: "pull", Help: "keep bulletins for a local program to fetch", Shape: config.Switch}},
	}, {
		Section: "sink.plugin", Type: "plugin", Title: "a plugin",
		Questions: []config.Question{{Key: "command", Flag: "plugin", Help: "the full path of a sink plugin's `program`; repeat it for each argument",
			Ask: "The plugin's program, by its full path, and its arguments:", Shape: config.Repeated}},
	}}
}
