package serial_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

// example returns a gateway whose input is that of a shipped config, on a line where the simulator plays its instrument.
func example(t *testing.T, instrument string, changes ...string) *gateway {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Root(), "configs", instrument+".toml"))
	rig.Must(t, err)
	_, input, _ := strings.Cut(string(text), "\n[input.")
	input, _, _ = strings.Cut(input, "\n[sink.")
	p, line := rig.NewPty(t), simulator.NewLine(simulator.Options{Station: station, Instrument: instrument})
	go func() { _ = line.Serve(t.Context(), p.Device) }()
	return newGateway(t, "[input."+strings.NewReplacer(append(changes, "/dev/ttyUSB0", p.Path)...).Replace(input))
}

func TestALiveCheckShowsWhatEachExampleInstrumentGives(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		instrument, want string
		mistake          []string
	}{
		{simulator.WXT, `"0r0" is answered with "0r0,Dm=`, nil},
		{simulator.WXT, `"0TX,Sync/address error", which is no bulletin`, []string{`["0r0"]`, `["1R0"]`}},
		{simulator.NMEA, `heard "$WI`, []string{"baud =", "reply_timeout = '10s'\nbaud ="}},
		{simulator.Modbus, "unit 1 gives air_temperature ", nil},
		{simulator.Modbus, "unit 2 does not answer", []string{"id = 1", "id = 2"}},
		{simulator.Modbus, "illegal function", []string{`table = "input"`, `table = "holding"`}},
	} {
		t.Run(test.want, func(t *testing.T) {
			t.Parallel()
			r := example(t, test.instrument, test.mistake...).Run("check", "--live")
			if said := r.Stdout + r.Stderr; !strings.Contains(said, test.want) {
				t.Error(said)
			}
		})
	}
}

func TestARequestNeedsNoAllowanceAndIsDoneWhenALineAnswers(t *testing.T) {
	t.Parallel()
	g := example(t, simulator.WXT, `format = "wxt"`, `format = "lines"`, `["0r0"]`, `["0R2"]`)
	g.Start()
	if got := g.awaitDelivered(1); !strings.HasPrefix(string(got[0].Body), "0R2,Ta=") {
		t.Errorf("the poll gave %q", got[0].Body)
	}
	if reply := g.MustRun("command", "0R2"); !strings.HasPrefix(reply, "0R2,Ta=") {
		t.Errorf("the command gave %q", reply)
	}
	for _, other := range []string{"0r2", "0XZ"} {
		if r := g.Run("command", other); !strings.Contains(r.Stderr, "not in the allow list") {
			t.Errorf("%s: %+v", other, r)
		}
	}
}
