//go:build servers

package instruments_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/gaps"
	"stationgate/plugins"
)

// numbers is what testdata/units.py has in each table of unit 1, in order.
var numbers = []struct {
	kind      string
	registers int
	value     string
}{
	{"int16", 1, "-104"}, {"uint16", 1, "65000"}, {"int32", 2, "-123456789"}, {"uint32", 2, "4000000001"},
	{"int64", 4, "-1234567890123456789"}, {"uint64", 4, "18000000000000000001"}, {"float32", 2, "1013.25"}, {"float64", 4, "-2.718281828459045"},
}

// mastConfig returns a config that reads both units and one that is not there, and the values that unit 1 must give.
func mastConfig(device string) (config, values string) {
	config = fmt.Sprintf("[sink.out]\ntype = 'file'\ndir = 'out'\nformat = 'jsonl'\n"+
		"[input.mast]\ntype = 'modbus'\ndevice = %q\nbaud = 19200\npoll = '2s'\n[[input.mast.units]]\nid = 1\nfirst_register = 1\nvalues = [\n", device)
	for table, order := range map[string]string{"input": "high_first", "holding": "low_first"} {
		register := 1
		for _, n := range numbers {
			config += fmt.Sprintf("{ name = '%s %s', register = %d, table = %q, type = %[1]q, word_order = %[2]q },\n", n.kind, order, register, table)
			values += fmt.Sprintf(`{"name":"%s %s","value":%s},`, n.kind, order, n.value)
			register += n.registers
		}
	}
	return config + `
{ name = "scaled", register = 1, table = "input", type = "int16", scale = 0.1, unit = "°C" },
{ name = "missing", register = 21, table = "input", type = "int16", missing = 0x7FFF },
{ name = "beyond", register = 500, table = "input", type = "int16" },
]
[[input.mast.units]]
id = 2
name = "clock"
table = "holding"
type = "int64"
values = [{ name = "time", register = 0 }, { name = "negative", register = 10 }]
[[input.mast.units]]
id = 9
values = [{ name = "absent", register = 0, table = "input", type = "int16" }]
`, values + `{"name":"scaled","value":-10.4,"unit":"°C"},{"name":"missing","value":null},{"name":"beyond","value":null,"error":"refused"}`
}

// mast is a daemon that polls pymodbus.
type mast struct {
	*rig.Daemon
	t      *testing.T
	values string
}

func newMast(t *testing.T, device string) *mast {
	config, values := mastConfig(device)
	return &mast{rig.NewDaemon(t, config), t, values}
}

// serve starts pymodbus, and returns what stops it.
func (m *mast) serve(where string) (stop func()) {
	server := python("testdata/units.py", where, m.Path("delay"))
	server.Stderr = m.t.Output()
	rig.Must(m.t, server.Start())
	stop = func() { _, _ = server.Process.Kill(), server.Wait() }
	m.t.Cleanup(stop)
	return stop
}

// awaitBoth waits for a whole bulletin of each unit that is later than now. It fails on any wrong value so far.
func (m *mast) awaitBoth(what string) {
	m.t.Helper()
	now := time.Now()
	rig.Eventually(m.t, what, func() bool {
		fresh := map[int]bool{}
		names, _ := filepath.Glob(m.Path("out/*.jsonl"))
		for _, name := range names {
			content, err := os.ReadFile(name)
			rig.Must(m.t, err)
			for line := range bytes.Lines(content[:bytes.LastIndexByte(content, '\n')+1]) {
				if unit, at, whole := m.check(line); whole && at.After(now) {
					fresh[unit] = true
				}
			}
		}
		return len(fresh) == 2
	})
}

func (m *mast) check(line []byte) (unit int, at time.Time, whole bool) {
	m.t.Helper()
	var e plugins.Envelope
	var body struct {
		Time   time.Time
		Unit   int
		Values []json.RawMessage
	}
	rig.Must(m.t, json.Unmarshal(line, &e))
	rig.Must(m.t, json.Unmarshal(e.Body, &body))
	right := body.Time.Unix()%2 == 0 && e.Get(plugins.OBSTime) == body.Time.Format(time.DateTime)
	for i, raw := range body.Values {
		var stamp struct{ Value int64 }
		switch {
		case bytes.HasSuffix(raw, []byte(`"error":"no answer"}`)):
			right = right && bytes.Contains(raw, []byte(`"value":null`))
		case body.Unit == 2:
			rig.Must(m.t, json.Unmarshal(raw, &stamp))
			// A loaded machine may ask late, but an answer to an earlier poll is always too early.
			late := []int64{1, -1}[i]*stamp.Value - body.Time.Unix()
			right = right && 0 <= late && late < 60
		default:
			right = right && body.Unit == 1 && strings.Contains(m.values, string(raw))
		}
	}
	if !right || body.Unit == 1 && len(body.Values) != 2*len(numbers)+3 {
		m.t.Fatalf("a wrong bulletin: %s", e.Body)
	}
	return body.Unit, body.Time, !bytes.Contains(e.Body, []byte("no answer"))
}

// endure takes a running line through an exception, a dead unit, late answers and an unplug.
func (m *mast) endure(unplug, replug func()) {
	m.Start()
	m.awaitBoth("each type in each word order")
	m.WaitStatus("the alarms for the exception and the absent unit", func(s rig.Status) bool {
		return s.Alarmed("exception:1 unit 1 refuses to give the input registers at addresses 499") && s.Alarmed("unanswered:9")
	})
	// The timeout is a third of a second. The first pair makes the answer to a repeated request come when the
	// next register is due, and the last delay makes an answer come in the next poll.
	for _, seconds := range []string{"0.5 0.15", "2.15"} {
		rig.Must(m.t, os.Rename(m.WriteFile("delay.new", []byte(seconds)), m.Path("delay")))
		rig.Eventually(m.t, "the late answer", func() bool { _, err := os.Stat(m.Path("delay")); return err != nil })
		m.awaitBoth("bulletins after a late answer")
	}
	unplug()
	m.WaitStatus("the alarm for the line", func(s rig.Status) bool { return s.Alarmed("input mast down") })
	time.Sleep(2 * time.Second) // so that a slot passes
	replug()
	m.awaitBoth("bulletins after the unplug")
	m.WaitStatus("a gap in each series, and no alarm for the line", func(s rig.Status) bool {
		var status struct{ Series []gaps.Series }
		rig.Must(m.t, json.Unmarshal([]byte(s.JSON), &status))
		return len(status.Series) == 2 && status.Series[0].Missing > 0 && status.Series[1].Missing > 0 && !s.Alarmed("input mast down")
	})
}

func TestModbusTCPAgainstPymodbus(t *testing.T) {
	t.Parallel()
	port := rig.FreePort()
	m := newMast(t, "tcp://"+rig.Loopback(port))
	m.endure(m.serve(fmt.Sprint(port)), func() { m.serve(fmt.Sprint(port)) })
}

func TestModbusRTUAgainstPymodbus(t *testing.T) {
	t.Parallel()
	ours, theirs := rig.NewPty(t), rig.NewPty(t)
	var plugged atomic.Pointer[os.File]
	plug := func() {
		device := ours.Device
		plugged.Store(device)
		go func() { _, _ = io.Copy(theirs.Device, device) }()
	}
	plug()
	go func() {
		buffer := make([]byte, 512)
		for n, err := theirs.Device.Read(buffer); err == nil; n, err = theirs.Device.Read(buffer) {
			_, _ = plugged.Load().Write(buffer[:n]) // What is sent to an unplugged line is lost.
		}
	}()
	m := newMast(t, ours.Path)
	m.serve(theirs.Path)
	m.endure(ours.Unplug, func() { ours.Replug(); plug() })
}
