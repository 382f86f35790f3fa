package modbus

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goburrow/modbus"

	"stationgate/gateway/simulator"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

var noon = time.Date(2027, 7, 1, 12, 0, 0, 0, time.UTC)

// sensor returns a config of one unit for each id. Each has two values that take a request each, with answers of one size.
func sensor(ids ...int) *Config {
	c := NewConfig()
	c.Device = "/dev/ttyUSB0"
	for _, id := range ids {
		c.Units = append(c.Units, Unit{ID: &id, Layout: Layout{Table: "input", Type: "uint32"}, Values: []Value{{Name: "a", Register: new(1)}, {Name: "b", Register: new(5)}}})
	}
	return c
}

// pollFor runs an input in a synctest bubble, from half a minute before noon, and returns what it gave.
func pollFor(t *testing.T, c *Config, d time.Duration, device func(net.Conn)) ([]plugins.Bulletin, *plugintest.Monitor, error) {
	t.Helper()
	if err := c.Validate(); err != nil {
		t.Fatal(err)
	}
	time.Sleep(time.Until(noon.Add(-30 * time.Second)))
	ours, theirs := net.Pipe()
	env, monitor := plugintest.NewEnv()
	ctx, stop := context.WithTimeout(t.Context(), d)
	defer stop()
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { device(theirs) })
	var intake plugintest.Intake
	p := c.attach(ours, env)
	defer p.Close()
	err := p.Run(ctx, &intake)
	got, _ := intake.Wait(t.Context(), 0)
	return got, monitor, err
}

// stamping plays RTU units that answer in order. Each value is the register's address, followed by the minute
// after noon in which it was asked for. spoil may delay or change the nth answer.
func stamping(spoil func(n int, request, answer []byte) []byte) func(net.Conn) {
	return func(conn net.Conn) {
		type pending struct{ request, answer []byte }
		queue := make(chan pending, 1000)
		go func() {
			defer close(queue)
			for {
				request := make([]byte, 8)
				if _, err := io.ReadFull(conn, request); err != nil {
					return
				}
				var packager modbus.RTUClientHandler
				packager.SlaveId = request[0]
				data := binary.BigEndian.AppendUint16([]byte{4, request[2], request[3]}, uint16(time.Since(noon)/time.Minute))
				answer, _ := packager.Encode(&modbus.ProtocolDataUnit{FunctionCode: request[1], Data: data})
				queue <- pending{request, answer}
			}
		}()
		n := 0
		for p := range queue {
			n++
			_, _ = conn.Write(spoil(n, p.request, p.answer))
		}
	}
}

// expectStamps fails on a value that is another register's or another poll's. It returns how many bulletins have both values.
func expectStamps(t *testing.T, c *Config, got []plugins.Bulletin) (whole int) {
	t.Helper()
	for _, b := range got {
		var r reading
		if err := json.Unmarshal(b.Body, &r); err != nil || !r.Time.Equal(b.Observed) || b.Interval != time.Minute {
			t.Fatalf("got %+v, %v", b, err)
		}
		for i, m := range r.Values {
			want := fmt.Sprint(*c.Units[0].Values[i].Register<<16 + int(b.Observed.Sub(noon)/time.Minute))
			if m.Value == nil && m.Error == "" || m.Value != nil && m.Value.String() != want {
				t.Errorf("%s should have %s in %s", m.Name, want, b.Body)
			}
		}
		if !strings.Contains(string(b.Body), "null") {
			whole++
		}
	}
	return whole
}

func TestALateAnswerIsNeverTakenForAnother(t *testing.T) {
	// The delays are odd, so that no answer comes in the very instant of a deadline.
	for delay := 703 * time.Millisecond; delay < 130*time.Second; delay += 370 * time.Millisecond {
		for _, late := range []int{4, 5, 0} { // either request of the first slot, or every one
			synctest.Test(t, func(t *testing.T) {
				c := sensor(1)
				got, _, _ := pollFor(t, c, 5*time.Minute, stamping(func(n int, _, answer []byte) []byte {
					if n == late || late == 0 {
						time.Sleep(delay)
					}
					return answer
				}))
				if whole := expectStamps(t, c, got); late > 0 && whole < 2 || t.Failed() {
					t.Fatalf("with answer %d late by %v, %d bulletins are whole", late, delay, whole)
				}
			})
		}
	}
}

func TestOneMishapOnTheLineCostsNoValue(t *testing.T) {
	for name, spoil := range map[string]func(request, answer []byte) []byte{
		"lost":     func(_, _ []byte) []byte { return nil },
		"damaged":  func(_, answer []byte) []byte { answer[5] ^= 1; return answer },
		"cut off":  func(_, answer []byte) []byte { return answer[:6] },
		"in noise": func(_, answer []byte) []byte { return slices.Concat([]byte("\x00\x01\x04\x04"), answer, []byte{0}) },
		"doubled":  func(_, answer []byte) []byte { return slices.Repeat(answer, 200) },
		// At address 0x400 the echo and a NUL have the length and the CRC of an answer.
		"echoed": func(request, answer []byte) []byte { return slices.Concat(request, []byte{0}, answer) },
	} {
		synctest.Test(t, func(t *testing.T) {
			c := sensor(1)
			c.Units[0].Values[0].Register, c.Units[0].Values[1].Register = new(0x400), new(0x405)
			got, monitor, err := pollFor(t, c, 3*time.Minute, stamping(func(n int, request, answer []byte) []byte {
				if n == 4 {
					return spoil(request, answer)
				}
				return answer
			}))
			if whole := expectStamps(t, c, got); whole != 3 || err != nil || len(monitor.Alarms()) > 0 {
				t.Errorf("%s: %d whole bulletins, %v, %q", name, whole, err, monitor.Alarms())
			}
		})
	}
}

func TestADeadUnitGivesAnAlarmAndNoBulletinAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := sensor(7, 1)
		got, monitor, err := pollFor(t, c, 10*time.Minute, stamping(func(_ int, request, answer []byte) []byte {
			if request[0] == 7 {
				return nil
			}
			if late := time.Since(noon) % time.Minute; late > 500*time.Millisecond {
				t.Errorf("unit 1 is asked %v after the slot", late)
			}
			return answer
		}))
		if expectStamps(t, c, got) != 10 || len(got) != 10 || got[0].Device != "1" || err != nil {
			t.Errorf("got %d bulletins, %v", len(got), err)
		}
		if alarms := monitor.Alarms(); len(alarms) != 1 || !strings.Contains(alarms["unanswered:7"], "nothing came within 1s") {
			t.Errorf("the alarms are %q", alarms)
		}
	})
}

func TestAWatcherIsToldWhyAnswersGaveNoBulletin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(noon.Add(-30 * time.Second)))
		ours, theirs := net.Pipe()
		env, _ := plugintest.NewEnv()
		env.Tap = &plugins.Tap{}
		ctx, stop := context.WithTimeout(t.Context(), 20*time.Second)
		defer stop()
		var group sync.WaitGroup
		var notes []string
		group.Go(func() { stamping(func(_ int, _, answer []byte) []byte { return answer })(theirs) })
		group.Go(func() {
			_ = env.Tap.Watch(ctx, func(events []plugins.Event) error {
				for _, e := range events {
					notes = append(notes, e.Note)
				}
				return nil
			})
		})
		synctest.Wait()
		p := sensor(1).attach(ours, env)
		err := errors.Join(p.Run(ctx, &plugintest.Intake{}), p.Close())
		if group.Wait(); err != nil || len(notes) != 3 || !strings.Contains(notes[1], "late answer") || !strings.Contains(notes[2], "not kept") {
			t.Errorf("got %q, %v", notes, err)
		}
	})
}

func TestALineThatGivesOnlyNoiseIsCriticalAndIsReopened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		device := simulator.NewLine(simulator.Options{Instrument: simulator.Modbus, Faults: simulator.Faults{Garbled: true}})
		got, monitor, err := pollFor(t, sensor(1), time.Hour, func(conn net.Conn) { _ = device.Serve(t.Context(), conn) })
		alarms := monitor.Alarms()
		if len(got) > 0 || !strings.Contains(fmt.Sprint(err), "reopening") || alarms["silent"] == "" || !strings.Contains(alarms["unanswered:1"], "9 bytes came") {
			t.Errorf("got %d bulletins, %v, %q", len(got), err, alarms)
		}
	})
}

func TestTheSimulatedSensorGivesItsWeatherAndIsOnlyRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, station := sensor(1), simulator.Station{ID: "57494"}
		c.Units[0].FirstRegister, c.Units[0].Layout = 30001, Layout{Table: "Input", Type: "int16", Scale: new(0.1), Missing: []string{"32767"}}
		c.Units[0].Values = []Value{
			{Name: "t", Register: new(30032), Unit: "°C"}, {Name: "none", Register: new(30033)}, {Name: "far", Register: new(30100)},
		}
		var device *simulator.Line
		got, monitor, _ := pollFor(t, c, time.Minute, func(conn net.Conn) {
			device = simulator.NewLine(simulator.Options{Station: station, Instrument: simulator.Modbus})
			_ = device.Serve(t.Context(), conn)
		})
		want := fmt.Sprintf(`{"time":"2027-07-01T12:00:00Z","unit":1,"values":[{"name":"t","value":%v,"unit":"°C"},`+
			`{"name":"none","value":null},{"name":"far","value":null,"error":"refused"}]}`, station.Reading(noon).Temperature)
		if len(got) != 1 || string(got[0].Body) != want || !strings.Contains(monitor.Alarms()["exception:1"], "addresses 99 to 99") {
			t.Errorf("got %+v and %q, want %s", got, monitor.Alarms(), want)
		}
		if asked := slices.Compact(slices.Sorted(slices.Values(device.Commands()))); !slices.Equal(asked, []string{"01 04 00 1f 00 02", "01 04 00 63 00 01"}) {
			t.Errorf("it asked %q", asked)
		}
	})
}

func TestAClockThatIsNotSetDatesNothing(t *testing.T) {
	p := sensor(1).attach(nil, plugins.Env{})
	if b := p.bulletin(p.units[0], &reading{}, time.Unix(60, 0)); !b.Observed.IsZero() || !strings.HasPrefix(string(b.Body), `{"time":null,`) {
		t.Errorf("got %+v", b)
	}
}

func TestAServerThatClosesIdleConnectionsIsDialledAgain(t *testing.T) {
	t.Parallel()
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	device := simulator.NewLine(simulator.Options{Instrument: simulator.Modbus})
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			_ = conn.SetDeadline(time.Now().Add(500 * time.Millisecond))
			_ = device.Serve(t.Context(), conn)
		}
	}()
	c := sensor(1)
	c.Device, c.Poll = "tcp://"+server.Addr().String(), plugins.Duration(time.Second)
	env, _ := plugintest.NewEnv()
	input, err := c.Open(t.Context(), env)
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var intake plugintest.Intake
	go func() { _, _ = intake.Wait(ctx, 3); stop() }()
	err = input.Run(ctx, &intake)
	if got, _ := intake.Wait(t.Context(), 0); err != nil || len(got) < 3 || device.Connections() < 3 {
		t.Errorf("%d bulletins came over %d connections: %v", len(got), device.Connections(), err)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add([]byte("\x00\x01\x04\x02\x00\x68\xb8\xde"), uint8(1))
	f.Add([]byte("\x00\x01\x00\x00\x00\x05\x01\x04\x02\x00\x68"), uint8(1))
	f.Add([]byte("\x00\x01\x00\x00\x00\x03\x01\x84\x02\x01\x84\x02\xc2\xc1"), uint8(4))
	f.Fuzz(func(t *testing.T, heard []byte, count uint8) {
		var c client
		c.rtu.SlaveId, c.tcp.SlaveId = 1, 1
		size := 2 * (1 + int(count-1)%mostRegisters)
		for packager, find := range map[modbus.Packager]func(heard, request []byte, size int) []byte{&c.rtu: c.findRTU, &c.tcp: findTCP} {
			data, err := modbus.NewClient2(packager, transporter(func(request []byte) ([]byte, error) {
				if answer := find(heard, request, size); answer != nil {
					return answer, nil
				}
				return nil, io.EOF
			})).ReadInputRegisters(0, uint16(size/2))
			if err == nil && len(data) != size {
				t.Fatalf("%d bytes were taken for %d", len(data), size)
			}
		}
	})
}
