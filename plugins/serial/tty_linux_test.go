package serial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
	"stationgate/plugins/line"
	"stationgate/plugins/plugintest"
)

func onPty(t *testing.T, change func(*Config)) (*bench, *rig.Pty) {
	t.Helper()
	p, c := rig.NewPty(t), settings(t, change)
	c.Device = p.Path
	return start(t, func(env plugins.Env) (plugins.Input, error) { return c.Open(t.Context(), env) }), p
}

func TestKeepsTheContractOfAnInput(t *testing.T) {
	p, n := rig.NewPty(t), 0
	plugintest.InputSuite{
		Config: settings(t, func(c *Config) { c.Device = p.Path }),
		Feed: func(context.Context) ([]byte, error) {
			n++
			p.WriteLine([]byte(frame(n)))
			return []byte(frame(n)), nil
		},
	}.Test(t)
}

func TestAPortHasOneOwner(t *testing.T) {
	b, p := onPty(t, nil)
	second := settings(t, func(c *Config) { c.Device = p.Path })
	env, _ := plugintest.NewEnv()
	if _, err := second.Open(t.Context(), env); !errors.Is(err, line.ErrBusy) {
		t.Fatalf("got %v", err)
	}
	if notes, err := second.Check(t.Context(), env, true); err != nil || !strings.Contains(strings.Join(notes, ""), "in use") {
		t.Errorf("got %q, %v", notes, err)
	}
	b.stop()
	must(t, b.wait())
	must(t, b.input.Close())
	input, err := second.Open(t.Context(), env)
	must(t, err)
	must(t, input.Close())
}

func TestEveryLineEndWorksByteByByteAmidNoise(t *testing.T) {
	const noise = "\xfe\x81\xfd"
	payloads := []string{"0R1,Dm=236D,Sm=1.0M", "0R2,Ta=23.6C", frame(0)}
	for name, test := range map[string]struct {
		format, before, after string
		payloads              []string
	}{
		"CR":       {"lines", "", "\r", payloads},
		"LF":       {"lines", "", "\n", payloads},
		"CRLF":     {"lines", "", "\r\n", payloads},
		"STX ETX":  {"custom", noise + "\x02", "\x03", payloads},
		"cma CR":   {"cma", noise, "\r", []string{frame(0), frame(1)}},
		"cma LF":   {"cma", noise, "\n", []string{frame(0), frame(1)}},
		"cma CRLF": {"cma", noise, "\r\n", []string{frame(0), frame(1)}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, p := onPty(t, func(c *Config) {
				if c.Format = test.format; c.Format == "custom" {
					c.Start, c.End = "\x02", "\x03"
				}
			})
			for _, payload := range test.payloads {
				for _, c := range []byte(test.before + payload + test.after) {
					p.Write([]byte{c})
					time.Sleep(20 * time.Microsecond)
				}
			}
			for i, got := range b.await(len(test.payloads)) {
				if string(got.Body) != test.payloads[i] || got.Fault != "" {
					t.Errorf("got %q, %s", got.Body, got.Fault)
				}
			}
			if got, want := b.Counter(plugins.CountNoise), strings.Count(test.before, noise)*len(noise)*len(test.payloads); got != want {
				t.Errorf("%d bytes of noise, want %d", got, want)
			}
		})
	}
}

func TestADeviceServerIsPolledAndItsHangUpNoticed(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	serving, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	line := simulator.NewLine(simulator.Options{Station: station, Clock: simulator.NewClock(noon, 0), Faults: simulator.Faults{Login: true}})
	go func() { _ = line.ServeListener(serving, server) }()
	c := settings(t, func(c *Config) { c.Device, c.Dialect = "tcp://"+server.Addr().String(), "plain" })
	b := start(t, func(env plugins.Env) (plugins.Input, error) { return c.Open(t.Context(), env) })
	if got := b.await(2); string(got[0].Body) != frame(0) {
		t.Errorf("got %q", got[0].Body)
	}
	hangUp()
	if err := b.wait(); err == nil || !strings.Contains(err.Error(), c.Device) {
		t.Errorf("got %v", err)
	}
}

func TestABadPortNameComesWithItsMend(t *testing.T) {
	dir := t.TempDir()
	env, _ := plugintest.NewEnv()
	for device, want := range map[string]string{
		"COM3": "/dev/ttyS0", `\\.\com12`: "Windows name", "ttyUSB9": filepath.Join(dir, "ttyUSB9") + " does not exist",
		dir: "not a serial port", os.DevNull: "not a serial port",
	} {
		c := settings(t, func(c *Config) { c.Device = device })
		c.SetBase(dir)
		_, checked := c.Check(t.Context(), env, true)
		_, opened := c.Open(t.Context(), env)
		for _, err := range []error{checked, opened} {
			if said := fmt.Sprint(err); !strings.Contains(said, want) || !strings.Contains(said, "found") {
				t.Errorf("%s: %s", device, said)
			}
		}
	}
}

func TestALiveCheckSaysWhatTheDeviceDid(t *testing.T) {
	for want, faults := range map[string]simulator.Faults{
		"READDATA is answered": {}, "did not answer": {Mute: true}, "baud = 9600 is probably not": {Garbled: true},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			p := rig.NewPty(t)
			line := simulator.NewLine(simulator.Options{Station: station, Faults: faults})
			go func() { _ = line.Serve(t.Context(), p.Device) }()
			env, _ := plugintest.NewEnv()
			notes, err := settings(t, func(c *Config) { c.Device, c.Dialect = p.Path, "plain" }).Check(t.Context(), env, true)
			if said := fmt.Sprint(notes, err); !strings.Contains(said, want) || (err == nil) != (len(notes) > 0) {
				t.Error(said)
			}
		})
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"device: required":        func(c *Config) { c.Device = "" },
		"device: a serial device": func(c *Config) { c.Device = "tcp://host" },
		"baud: 960 ":              func(c *Config) { c.Baud = 960 },
		"parity:":                 func(c *Config) { c.Parity = "n" },
		"format:":                 func(c *Config) { c.Format = "" },
		"dialect:":                func(c *Config) { c.Dialect = "morse" },
		"devices: required":       func(c *Config) { c.Dialect = "addressed" },
		"devices: nothing":        func(c *Config) { c.Devices = []string{"YTMP,000"} },
		`devices: "YTMP"`:         func(c *Config) { c.Dialect, c.Devices = "addressed", []string{"YTMP"} },
		"dialect: its polls":      func(c *Config) { c.Dialect, c.Format = "plain", "lines" },
		"history_request:":        func(c *Config) { c.Dialect, c.HistoryRequest = "terminal", "DMGD {start}" },
	} {
		c := settings(t, nil)
		if spoil(c); !strings.Contains(fmt.Sprint(c.Validate()), want) {
			t.Errorf("got %v, want %q", c.Validate(), want)
		}
	}
}
