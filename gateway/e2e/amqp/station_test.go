//go:build servers

package amqp

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
)

func TestMain(m *testing.M) { rig.MainWide(m) }

// station is a gateway with a serial line, and a sink named province that reaches a broker over a link.
type station struct {
	*rig.Daemon
	t      *testing.T
	config string
	line   *rig.Pty
	link   *rig.Link
	vhost  *rig.Vhost
	ledger rig.Ledger
	sent   int
}

// quick shortens the waits after which a connection is given up and tried again.
const quick = "retry = \"200ms\"\ntimeout = \"3s\"\nheartbeat = \"3s\"\n"

// newStation starts nothing. The settings follow those of the sink.
func newStation(t *testing.T, r *rig.Rabbit, settings string) *station {
	t.Helper()
	s := &station{t: t, line: rig.NewPty(t), link: rig.NewLink(t, r.Addr), vhost: r.NewVhost(t)}
	s.config = s.line.Input("aws") + "max_drift = \"0\"\n" + rig.AMQPSink("province", s.vhost.URLVia(s.link.Addr)) + settings
	s.Daemon = rig.NewDaemon(t, s.config)
	return s
}

// running returns a station that is connected to the shared broker, and whose ledger hears of all that arrives.
func running(t *testing.T, settings string) *station {
	t.Helper()
	s := newStation(t, rig.SharedRabbit(t), settings)
	s.vhost.Track(&s.ledger)
	s.Start().WaitUp()
	return s
}

// send writes the next n frames to the line, at a pace that spreads them over many commits.
func (s *station) send(n int) {
	s.t.Helper()
	for range n {
		frame := rig.Frame(rig.Station, s.sent)
		s.ledger.Expect("minute", frame)
		s.line.WriteLine(frame)
		s.sent++
		time.Sleep(time.Millisecond)
	}
}

// stored waits until every frame sent so far is in the spool.
func (s *station) stored() rig.Status {
	s.t.Helper()
	return s.WaitStatus("the frames to be accepted", func(st rig.Status) bool { return st.Spool.Stored >= int64(s.sent) })
}

func (s *station) alarmed(text string) rig.Status {
	s.t.Helper()
	return s.WaitStatus("an alarm about "+text, func(st rig.Status) bool { return st.Alarmed(text) })
}

// heals checks that everything arrives, intact and in order, and that the alarms then go by themselves.
func (s *station) heals() rig.Tally {
	s.t.Helper()
	s.ledger.Settle(s.t)
	s.WaitStatus("the backlog and the sink's alarms to go", func(st rig.Status) bool { return st.Drained() && !st.Alarmed("sink province") })
	// Once the ledger has a message that was published after the last confirm, it has every repeat too.
	marker := uuid.NewString()
	s.ledger.Expect("", []byte(marker))
	s.vhost.Publish("", rig.Queue, amqp091.Table{"UUID": marker}, marker)
	return s.ledger.Settle(s.t)
}

// checkMinuteFrame checks the key, and all 22 headers, of the message for a BG minute frame.
func checkMinuteFrame(t *testing.T, d amqp091.Delivery, frame []byte, id string, observed time.Time) {
	t.Helper()
	const dataType, layout = "A.0001.0043.R001", "2006-01-02 15:04:05"
	if key := "R.OBS.BCWH.N." + id + "." + dataType; !bytes.Equal(d.Body, frame) || d.RoutingKey != key {
		t.Errorf("got %q as %s, want %q as %s", d.Body, d.RoutingKey, frame, key)
	}
	aux, auxLength := 0, 0
	for name := range d.Headers {
		if frame, ok := strings.CutPrefix(name, "aux."); ok {
			aux, auxLength = aux+1, auxLength+len(frame)+len(rig.Header(d, name))
		}
	}
	now := `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}`
	patterns := map[string]string{
		"UUID": d.MessageId, "DataID": ".+", "Type": dataType, "Length": strconv.Itoa(len(frame)), "Priority": "5",
		"SendTime": now, "Sender": rig.Station, "MQ_SendTime": now, "IIIII": id, "OBSTime": observed.UTC().Format(layout),
		"Filename": "Z_SURF_I_" + id + "_" + observed.UTC().Format("20060102150405") + "_O_.+", "CCCC": rig.Province,
		"Receiver": "BABJ", "batchID": observed.UTC().Format("200601021504"), "lifeCycle": "0",
		"checksum": fmt.Sprintf("%x", md5.Sum(frame)), "version": "1", "BBB": "", "aux_length": strconv.Itoa(auxLength),
		"Ticket": `\d+`, "filePath": "", "TaskState": "live",
	}
	for name, pattern := range patterns {
		if value, isText := d.Headers[name].(string); !isText || !regexp.MustCompile("^"+pattern+"$").MatchString(value) {
			t.Errorf("%s is %#v, want %s", name, d.Headers[name], pattern)
		}
	}
	if err := uuid.Validate(d.MessageId); err != nil || len(d.Headers)-aux != 22 || d.DeliveryMode != amqp091.Persistent {
		t.Errorf("message-id %q, delivery mode %d, headers %v", d.MessageId, d.DeliveryMode, d.Headers)
	}
}

func TestAFrameArrivesInItsEnvelope(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.SharedRabbit(t), "")
	s.Start().WaitUp()
	frame := rig.Frame("90001", 0)
	s.line.WritePieces(append(frame, '\r'), 1)
	checkMinuteFrame(t, s.vhost.Collect(rig.Queue).Wait(1)[0], frame, "90001", rig.FirstFrame)
}
