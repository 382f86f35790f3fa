//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

// job is what a contender is asked to do: forward the lines of a file, or of a serial line.
type job struct {
	source string
	serial bool
	to     *target
	dir    string // for all that the contender stores; by default a new folder
}

// contender starts a forwarder that lasts as long as the test.
type contender struct {
	name  string
	kafka bool // it has no AMQP output
	wraps bool // its messages have more in them than the frame
	start func(t *testing.T, j job) *rig.Process
}

// contenders returns Stationgate, and the peers on PATH that can do the job.
func contenders(t *testing.T, kafka bool) []contender {
	peers := []contender{{name: "syslog-ng", start: syslogNG}, {name: "fluent-bit", kafka: true, start: fluentBit(false)}, {name: "telegraf", start: telegraf}}
	peers = slices.DeleteFunc(peers, func(peer contender) bool { return peer.kafka && !kafka })
	return append([]contender{stationgate("stationgate", nil)}, installed(t, peers...)...)
}

// installed returns the peers whose program, the first word of their name, is on PATH.
func installed(t *testing.T, peers ...contender) []contender {
	return slices.DeleteFunc(peers, func(peer contender) bool {
		_, err := exec.LookPath(strings.Fields(peer.name)[0])
		if err != nil {
			t.Logf("%s is not on PATH, and is left out", peer.name)
		}
		return err != nil || *only
	})
}

// stationgate is ours. Change can alter the daemon, and the config of its sink.
func stationgate(name string, change func(d *rig.Daemon, j job) (sink string)) contender {
	return contender{name: name, start: func(t *testing.T, j job) *rig.Process {
		input := fmt.Sprintf("[input.in]\ntype = \"files\"\ndir = %q\nformat = \"cma\"\n", filepath.Dir(j.source))
		if j.serial {
			input = fmt.Sprintf("[input.in]\ntype = \"serial\"\ndevice = %q\nformat = \"cma\"\n", j.source)
		}
		d, sink := rig.NewDaemon(t, ""), j.to.sink
		if change != nil {
			sink = change(d, j)
		}
		if j.dir != "" {
			sink += fmt.Sprintf("\n[spool]\ndir = %q\n", filepath.Join(j.dir, "spool"))
		}
		d.WriteConfig(input + sink + fmt.Sprintf("\n[admin]\nlisten = %q\n", rig.Loopback(rig.FreePort())))
		d.Launch()
		return d.Process
	}}
}

// slowDisk makes each of the daemon's syncs take 20 ms, as an SD card's do.
func slowDisk(d *rig.Daemon, j job) string {
	d.Prefix = strings.Fields("strace -D -f --seccomp-bpf -o /dev/null -e trace=fsync,fdatasync -e inject=fsync,fdatasync:delay_exit=20000")
	return j.to.sink
}

// launch runs a peer in a folder of its own, in which the config is called "config".
func launch(t *testing.T, j job, config string, command ...string) *rig.Process {
	t.Helper()
	dir, logs := cmp.Or(j.dir, t.TempDir()), t.TempDir()
	rig.Must(t, os.WriteFile(filepath.Join(dir, "config"), []byte(strings.ReplaceAll(config, "$DIR", dir)), 0o600))
	for i := range command {
		command[i] = strings.ReplaceAll(command[i], "$DIR", dir)
	}
	p, err := rig.Spawn(exec.Command(command[0], command[1:]...), filepath.Join(logs, "log"))
	rig.Must(t, err)
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			log, _ := os.ReadFile(filepath.Join(logs, "log"))
			t.Logf("%s: %.2000s", command[0], log)
		}
	})
	return p
}

// fixedHeaders gives a peer that can send headers 22 of the size of ours, though it computes none.
func fixedHeaders(format string) string {
	values := [plugins.Fields]string{
		"0b5e4a1c-52f1-4c7e-9d3a-6f0e8b7a2c94", "5d41402abc4b2a76b9719d911017c592", "A.0001.0043.R001", "515", "5", "2025-01-01 00:00:01.123",
		rig.Station, "2025-01-01 00:00:01.124", "frames.txt", rig.Station, "2025-01-01 00:00:00", rig.Province, "BABJ", "202501010000", "0",
		"7d793037a0760186574b0282f2f435e7", "1", "-", "0", "12345", "frames.txt", "live",
	}
	var text strings.Builder
	for f, value := range values {
		fmt.Fprintf(&text, format, plugins.Field(f), value)
	}
	return text.String()
}

func syslogNG(t *testing.T, j job) *rig.Process {
	follow := 1
	if j.serial {
		follow = 0
	}
	const buffer = `disk-buffer(reliable(yes) disk-buf-size(2000000000) dir("$DIR"))`
	destination := fmt.Sprintf(`kafka-c(bootstrap-servers(%q) topic(%q) message("$MSG") key(%q) config("acks" => "all", "linger.ms" => "0") %s)`,
		j.to.addr, j.to.name, rig.Station, buffer)
	if !j.serial {
		destination = strings.Replace(destination, `"linger.ms" => "0"`, `"linger.ms" => "5", "queue.buffering.max.messages" => "1000000"`, 1)
	}
	if !j.to.kafka {
		host, port, _ := strings.Cut(j.to.addr, ":")
		destination = fmt.Sprintf(`amqp(host(%q) port(%s) vhost(%q) exchange(%q) routing-key(%q) username("guest") password("guest")
			body("$MSG") persistent(yes) value-pairs(%s) %s)`, host, port, j.to.name, rig.Exchange, routingKey, fixedHeaders("pair(%q %q) "), buffer)
	}
	return launch(t, j, fmt.Sprintf(`@version: 3.38
		options { stats-freq(0); use-dns(no); dns-cache(no); };
		log { source { file(%q flags(no-parse) follow-freq(%d) log-fetch-limit(1000) log-iw-size(20000)); };
			destination { %s; }; flags(flow-control); };`, j.source, follow, destination),
		"syslog-ng", "-F", "--no-caps", "-f", "$DIR/config", "-R", "$DIR/persist", "-p", "$DIR/pid", "-c", "$DIR/control")
}

// fluentBit forwards bare lines, or does what it can of an envelope's work. It has no Kafka headers, so the fields go in the value.
func fluentBit(envelope bool) func(*testing.T, job) *rig.Process {
	return func(t *testing.T, j job) *rig.Process {
		flush, linger, key := "0.1", "5", "log"
		input := fmt.Sprintf("name: tail, path: %q, read_from_head: on, buffer_chunk_size: 1M, buffer_max_size: 1M", j.source)
		if j.serial {
			flush, linger, key = "0.005", "0", "msg"
			input = fmt.Sprintf("name: serial, file: %q, bitrate: 9600, separator: %q", j.source, serialEnd)
		}
		output := "format: raw, raw_log_key: " + key
		if envelope {
			constants := strings.SplitN(fixedHeaders(`record: '%s "%s"',`), ",", 3)[2] // all but the UUID and the hash
			input += `, processors: {logs: [{name: record_modifier, ` + constants + ` uuid_key: UUID},
      {name: modify, copy: log DataID}, {name: content_modifier, action: hash, key: DataID}]}`
			output = "format: msgpack, rdkafka.compression.codec: snappy"
		}
		return launch(t, j, fmt.Sprintf(`service: {flush: %s, storage.path: $DIR/storage, storage.sync: full, storage.checksum: on}
pipeline:
  inputs:
    - {storage.type: filesystem, %s}
  outputs:
    - {name: kafka, match: "*", brokers: %q, topics: %s, message_key: %s, %s, queue_full_retries: 0, retry_limit: no_limits,
      rdkafka.request.required.acks: -1, rdkafka.linger.ms: %s, rdkafka.queue.buffering.max.messages: 1000000}
`, flush, input, j.to.addr, j.to.name, rig.Station, output, linger), "sh", "-c", "cp $DIR/config $DIR/config.yaml && exec fluent-bit -c $DIR/config.yaml")
	}
}

// sarracenia posts each file of a folder, with its content inline.
func sarracenia(t *testing.T, j job) *rig.Process {
	broker := "amqp://guest:guest@" + j.to.addr + "/" + j.to.name
	return launch(t, j, fmt.Sprintf("post_broker %s\npost_exchange %s\npost_baseUrl file:/\npath %s\npost_on_start True\n"+
		"inline True\nbatch 1000\nlogLevel warning\nlogEvents None\n", broker, rig.Exchange, filepath.Dir(j.source)),
		"env", "HOME=$DIR", "sh", "-ec", "cd; mkdir -p .config/sr3/watch; cp config .config/sr3/watch/bench.conf; echo "+broker+
			" >.config/sr3/credentials.conf; exec sr3 foreground watch/bench")
}

// serialEnd ends each frame on Fluent Bit's line, since it cannot be told to cut at a line end.
const serialEnd = "#"

func telegraf(t *testing.T, j job) *rig.Process {
	batch := 1 // its AMQP output joins a batch into one message
	output := fmt.Sprintf("[[outputs.amqp]]\nbrokers = [\"amqp://%s/%s\"]\nexchange = %q\nrouting_key = %q\ndelivery_mode = \"persistent\"\n"+
		"username = \"guest\"\npassword = \"guest\"\n$FORMAT[outputs.amqp.headers]\n", j.to.addr, j.to.name, rig.Exchange, routingKey) + fixedHeaders("%s = %q\n")
	if j.to.kafka {
		output = fmt.Sprintf("[[outputs.kafka]]\nbrokers = [%q]\ntopic = %q\nrouting_key = %q\n$FORMAT", j.to.addr, j.to.name, rig.Station)
		if !j.serial {
			batch = 5000
		}
	}
	return launch(t, j, fmt.Sprintf(`[agent]
omit_hostname = true
flush_interval = "10s"
metric_batch_size = %d
metric_buffer_limit = 1000000
buffer_strategy = "disk"
buffer_directory = "$DIR"
[[inputs.tail]]
files = [%q]
pipe = %v
initial_read_offset = "beginning"
max_undelivered_lines = 20000
data_format = "value"
data_type = "string"
%s`, batch, j.source, j.serial, strings.Replace(output, "$FORMAT", "data_format = \"template\"\ntemplate = '{{ .Field \"value\" }}'\n", 1)),
		"telegraf", "--config", "$DIR/config")
}
