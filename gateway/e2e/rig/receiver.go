package rig

import (
	"bytes"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"
)

// NoStation is the part of a receiver's config that keeps a Daemon from being given a station.
const NoStation = "[station]\n"

// AMQPInput returns the config of an input that reads Queue as guest. Further settings can follow it.
func AMQPInput(name, url string) string {
	return fmt.Sprintf("\n[input.%s]\ntype = \"amqp\"\nurls = [%q]\nqueue = %q\nusername = \"guest\"\npassword = \"guest\"\n", name, url, Queue)
}

// KafkaInput returns the config of an input that reads a topic. Further settings can follow it.
func KafkaInput(name, addr, topic string) string {
	return fmt.Sprintf("\n[input.%s]\ntype = \"kafka\"\nbrokers = [%q]\ntopics = [%q]\n", name, addr, topic)
}

// Envelope is a message's headers, by name.
type Envelope map[string]string

// NewEnvelope returns the 22 headers that a station would give a minute's bulletin, under a new UUID.
func NewEnvelope(province, station string, observed time.Time, body []byte) Envelope {
	observed = observed.UTC()
	sent := time.Now().UTC().Format(time.DateTime + ".000")
	return Envelope{
		"UUID": uuid.NewString(), "DataID": fmt.Sprintf("%x", md5.Sum(fmt.Append(nil, station, observed, string(body)))),
		"Type": "A.0001.0043.R001", "Length": strconv.Itoa(len(body)), "Priority": "5", "SendTime": sent, "Sender": station, "MQ_SendTime": sent,
		"Filename": "Z_SURF_I_" + station + "_" + observed.Format("20060102150405") + "_O_AWS-MM_FTM.txt", "IIIII": station,
		"OBSTime": observed.Format(time.DateTime), "CCCC": province, "Receiver": "BABJ", "batchID": observed.Format("200601021504"),
		"lifeCycle": "0", "checksum": fmt.Sprintf("%x", md5.Sum(body)), "version": "1", "BBB": "", "aux_length": "0",
		"Ticket": strconv.FormatInt(observed.Unix()/60, 10), "filePath": "", "TaskState": "live",
	}
}

// Key returns the routing key that a national station would give it.
func (e Envelope) Key() string { return "R.OBS." + e["CCCC"] + ".N." + e["IIIII"] + "." + e["Type"] }

// Table returns the headers in AMQP's form.
func (e Envelope) Table() amqp.Table {
	table := make(amqp.Table, len(e))
	for name, value := range e {
		table[name] = value
	}
	return table
}

// Archived returns the whole lines that a file sink has written as JSON lines in a folder, in order.
func (d *Daemon) Archived(dir string) (lines []Envelope) {
	d.t.Helper()
	paths, _ := filepath.Glob(filepath.Join(d.Path(dir), "*.jsonl")) // The pattern is valid.
	for _, path := range paths {
		text, err := os.ReadFile(path)
		Must(d.t, err)
		for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
			var e Envelope
			Must(d.t, json.Unmarshal(line, &e))
			lines = append(lines, e)
		}
	}
	return lines
}
