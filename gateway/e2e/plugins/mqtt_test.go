//go:build servers

//nolint:misspell // the broker is spelled so
package plugins

import (
	"bufio"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

const mqttPassword = "open-sesame"

// mosquitto is a private broker with a plain and a TLS listener.
type mosquitto struct {
	port, tlsPort int
	certs         *rig.Certs
	log           string
}

func startMosquitto(t *testing.T, d *rig.Daemon, conf string) *mosquitto {
	t.Helper()
	m := &mosquitto{port: rig.FreePort(), tlsPort: rig.FreePort(), certs: rig.NewCerts(t), log: d.Path("mosquitto.log")}
	d.WriteFile("password", []byte(mqttPassword+"\n"))
	shell(t, d.Dir, "mosquitto_passwd -b -c users station "+mqttPassword)
	// "user root" keeps it from switching to a user who cannot read these files, and does nothing otherwise.
	conf += fmt.Sprintf("\nuser root\npassword_file %s\nmax_queued_messages 0\nlog_type all\nlistener %d 127.0.0.1\nlistener %d 127.0.0.1\ncertfile %s\nkeyfile %s\n",
		d.Path("users"), m.port, m.tlsPort, m.certs.ServerCert, m.certs.ServerKey)
	broker, err := rig.Spawn(exec.Command("/usr/sbin/mosquitto", "-c", d.WriteFile("mosquitto.conf", []byte("set_tcp_nodelay true\n"+conf))), m.log)
	rig.Must(t, err)
	t.Cleanup(broker.Kill)
	m.await(t, " running")
	return m
}

func (m *mosquitto) await(t *testing.T, words string) {
	t.Helper()
	rig.Eventually(t, "mosquitto to say"+words, func() bool {
		log, _ := os.ReadFile(m.log)
		return strings.Contains(string(log), words)
	})
}

// subscribe has mosquitto's own client write the messages of a topic to a file, as JSON lines.
func (m *mosquitto) subscribe(t *testing.T, topic, path string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "mosquitto_sub", "-V", "5", "-h", "127.0.0.1", "-p", strconv.Itoa(m.port),
		"-u", "station", "-P", mqttPassword, "-q", "1", "-t", topic, "-F", "%x %P")
	messages, err := cmd.StdoutPipe()
	rig.Must(t, err)
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	rig.Must(t, err)
	rig.Must(t, cmd.Start())
	go func() {
		defer out.Close()
		transcribe(messages, out)
		_ = cmd.Wait() // it is killed as the test ends
	}()
	m.await(t, " 1 "+topic)
}

// transcribe keeps the body and the UUID. The client prints the other properties in a way that cannot be split.
func transcribe(messages io.Reader, out io.Writer) {
	lines := bufio.NewScanner(messages)
	for lines.Buffer(nil, 32<<20); lines.Scan(); {
		payload, properties, _ := strings.Cut(lines.Text(), " ")
		body, _ := hex.DecodeString(payload) // damage shows in the ledger
		uuid, _, _ := strings.Cut(strings.TrimPrefix(properties, "UUID:"), " ")
		_ = json.NewEncoder(out).Encode(map[string]any{"UUID": uuid, "body_base64": body})
	}
}

func mqttSink(program, settings string) string {
	return fmt.Sprintf("[sink.mqtt]\ntype = \"plugin\"\ncommand = [%q]\nsecret_files = { password = \"password\" }\n"+
		"settings = { username = \"station\", %s }\n", program, settings)
}

func TestMQTTExample(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shell(t, dir, `cp "$STATIONGATE_SOURCE"/plugins/examples/mqtt/*.* .
		go mod edit -replace stationgate="$STATIONGATE_SOURCE"
		go vet; go build -o mqtt; chmod go-w . mqtt`)
	program := dir + "/mqtt"

	t.Run("passes plugin test, over TLS", func(t *testing.T) {
		t.Parallel()
		d := rig.NewDaemon(t, "")
		m := startMosquitto(t, d, "")
		m.subscribe(t, "stationgate/57494/surface-minute", d.Path("got"))
		d.MustRun("plugin", "test", "--timeout", "1m", "--secret-file", "password=password", "--read-back", `sed -n '/}$/s/"UUID":"[^"]*",//p' got`,
			"--settings", fmt.Sprintf(`{ url = "mqtts://localhost:%d", username = "station", ca_file = %q }`, m.tlsPort, m.certs.CA), "--", program)
	})

	t.Run("delivers a day through kills", func(t *testing.T) {
		t.Parallel()
		d := rig.NewDaemon(t, "")
		m := startMosquitto(t, d, "")
		var ledger rig.Ledger
		m.subscribe(t, "stationgate/#", d.Path("got"))
		rig.TrackLines(t, d.Path("got"), &ledger)
		dayThroughKills(t, d, mqttSink(program, fmt.Sprintf(`url = "tcp://127.0.0.1:%d"`, m.port)), &ledger)
		t.Logf("%+v", ledger.Settle(t))
	})

	t.Run("keeps a long link full", func(t *testing.T) {
		t.Parallel()
		d := rig.NewDaemon(t, "")
		m := startMosquitto(t, d, "max_inflight_messages 1000")
		link := rig.NewLink(t, rig.Loopback(m.port))
		d.WriteConfig(mqttSink(program, fmt.Sprintf(`url = "tcp://%s"`, link.Addr)))
		var ledger rig.Ledger
		m.subscribe(t, "stationgate/#", d.Path("got"))
		rig.TrackLines(t, d.Path("got"), &ledger)
		d.Start().WaitUp()
		link.Set(rig.Conditions{Stall: rig.Down}) // All must arrive although none is answered.
		submit(d, &ledger, []byte("first"), []byte("second"), []byte("third"))
		ledger.Settle(t)
		if delivered := d.Status().Sink("mqtt").Delivered; delivered != 0 {
			t.Errorf("%d count as delivered without an answer", delivered)
		}
	})

	for _, limit := range []string{"max_packet_size", "message_size_limit"} {
		t.Run("waits for a subscriber, and holds what is over "+limit, func(t *testing.T) {
			t.Parallel()
			d := rig.NewDaemon(t, "")
			m := startMosquitto(t, d, limit+" 2000")
			d.WriteConfig(mqttSink(program, fmt.Sprintf(`url = "tcp://127.0.0.1:%d"`, m.port)) + "retry = \"200ms\"\n")
			var ledger rig.Ledger
			rig.TrackLines(t, d.Path("got"), &ledger)
			d.Start().MustRun("submit", d.WriteFile("large.bin", make([]byte, 3000)))
			submit(d, &ledger, []byte("small"))
			d.WaitStatus("the refusals", func(s rig.Status) bool { return s.Alarmed("nobody subscribes") && s.Spool.Held == 1 })
			m.subscribe(t, "#", d.Path("got"))
			ledger.Settle(t)
		})
	}
}
