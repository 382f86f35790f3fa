package probe

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/simulator"
	"stationgate/plugins/line"
)

type outcome struct {
	text    string // the finding, or the error
	took    time.Duration
	written [][]byte
}

// probeWire probes a device with a setting such as "9600 8N", in simulated time.
func probeWire(t *testing.T, setting string, r Request, echoes bool, play func(context.Context, io.ReadWriter)) (o outcome) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		w := &wire{ctx: ctx, device: line.Defaults(), probe: line.Defaults(), echoes: echoes, toProbe: make(chan []byte, 4096), toWrite: make(chan []byte, 4096)}
		var parity string
		if _, err := fmt.Sscanf(setting, "%d %1d%s", &w.device.Baud, &w.device.DataBits, &parity); err != nil {
			t.Fatal(err)
		}
		w.device.Parity = map[string]string{"N": "none", "E": "even", "O": "odd"}[parity]
		time.Sleep(20 * time.Second) // away from the top of the minute
		go play(ctx, deviceEnd{w})
		warned := false
		r.Say = func(text string) {
			if warned = warned || strings.HasPrefix(text, "About to write") && len(w.written) == 0; !warned && len(w.written) > 0 {
				t.Error("it wrote before it said so")
			}
		}
		s, start := &search{Request: r, ctx: ctx, port: w, options: line.Defaults(), retune: w.retune}, time.Now()
		found, err := s.run()
		if o = (outcome{fmt.Sprint(err), time.Since(start), w.written}); err == nil {
			o.text = fmt.Sprintln(found.Type, found.Settings[2:], found.Notes)
		}
		cancel()
		time.Sleep(time.Minute)
	})
	onlyReads := regexp.MustCompile(`^((READDATA|STAT)(,Y\w+,\w+)?|DMGD|DMRD|\?|\wR0|\wr0...|)\r\n$`)
	for _, request := range o.written {
		if !onlyReads.Match(request) && (len(request) != 8 || request[0] == 0 || request[1] != 3 && request[1] != 4) {
			t.Errorf("it wrote %q", request)
		}
	}
	return o
}

func simulated(setting string, options simulator.Options) func(context.Context, io.ReadWriter) {
	return func(ctx context.Context, port io.ReadWriter) {
		options.Station.ID = "57494"
		_, _ = fmt.Sscan(setting, &options.Baud)        // probeWire has checked it
		_ = simulator.NewLine(options).Serve(ctx, port) // it ends with the test
	}
}

func TestEachSimulatedDeviceIsFoundWithinAMinuteAtEverySpeed(t *testing.T) {
	two := []simulator.Address{{Type: "YTMP", Number: "000"}, {Type: "YROS", Number: "001"}}
	for want, options := range map[string]simulator.Options{
		"format cma dialect plain devices []":                       {},
		"format cma dialect plain devices []]":                      {Station: simulator.Station{Layout: simulator.Datadick}},
		"format cma dialect plain":                                  {Push: true},
		"format cma dialect addressed devices [YROS,001 YTMP,000]]": {Dialect: simulator.Addressed, Devices: two},
		"format cma dialect addressed devices [YACS,000]]":          {Dialect: simulator.Addressed, Station: simulator.Station{Layout: simulator.Datadick}},
		"format cma dialect terminal devices [DMGD DMRD]]":          {Dialect: simulator.Terminal},
		"format wxt requests [0r0]]":                                {Instrument: simulator.WXT},
		"format wxt]":                                               {Instrument: simulator.WXT, Push: true},
		"format nmea]":                                              {Instrument: simulator.NMEA},
		"units [map[id:1 table:input":                               {Instrument: simulator.Modbus},
	} {
		var longest time.Duration
		for _, baud := range []int{1200, 2400, 4800, 9600, 19200, 38400, 57600, 115200} {
			setting := fmt.Sprint(baud, " 8N")
			o := probeWire(t, setting, Request{}, false, simulated(setting, options))
			if longest = max(longest, o.took); !strings.Contains(o.text, fmt.Sprint("[baud ", baud, " ", want)) || o.took > time.Minute {
				t.Errorf("%s at %d, after %v: %s", want, baud, o.took, o.text)
			}
		}
		t.Logf("%s: at most %v", want, longest.Round(time.Second))
	}
}

func TestAFrameAtTheTopOfAMinuteIsNotTakenForAnAnswer(t *testing.T) {
	for _, dialect := range []string{simulator.Plain, simulator.Addressed, simulator.Terminal} {
		for offset := time.Duration(0); offset < time.Minute; offset += 500 * time.Millisecond {
			options := simulator.Options{Dialect: dialect, Push: true, Faults: simulator.Faults{ClockError: offset}}
			if o := probeWire(t, "4800 8N", Request{}, false, simulated("4800", options)); !strings.Contains(o.text, "[baud 4800 format cma dialect "+dialect) {
				t.Errorf("%s, with a clock %v ahead: %s", dialect, offset, o.text)
			}
		}
	}
}

func TestFramingsFaultsAndOddAddresses(t *testing.T) {
	fast := func(o simulator.Options) func(context.Context, io.ReadWriter) {
		return func(ctx context.Context, port io.ReadWriter) {
			o.Clock, o.Push = simulator.NewClock(time.Now(), 20), true
			simulated("9600", o)(ctx, port)
		}
	}
	refuses := func(_ context.Context, port io.ReadWriter) {
		for lines := bufio.NewScanner(port); lines.Scan(); {
			_, _ = io.WriteString(port, "ERROR 7\r\n") // a wire never fails
		}
	}
	const toa5 = "\"TOA5\",\"s\",\"CR1000\",\"1\",\"v\",\"p\",\"1\",\"Min\"\r\n\"TIMESTAMP\",\"RECORD\",\"T\"\r\n\"TS\",\"RN\",\"C\"\r\n\"\",\"\",\"Avg\"\r\n\"2000-01-01 00:00:00\",1,2.5\r\n"
	for name, test := range map[string]struct {
		setting, want string
		options       simulator.Options
		play          func(context.Context, io.ReadWriter)
		request       Request
		echoes, mute  bool // mute says that nothing may be written
	}{
		"even parity":     {setting: "19200 8E", options: simulator.Options{Instrument: simulator.Modbus}, want: "modbus [baud 19200 parity even units"},
		"odd parity":      {setting: "9600 8O", want: "[baud 9600 parity odd format cma dialect plain"},
		"seven bits":      {setting: "9600 7E", options: simulator.Options{Instrument: simulator.WXT}, want: "[baud 9600 data_bits 7 parity even format wxt"},
		"heard, 7 bits":   {setting: "4800 7E", options: simulator.Options{Instrument: simulator.NMEA}, want: "[baud 4800 data_bits 7 parity even format nmea]", mute: true},
		"heard, even":     {setting: "9600 8E", play: sends("T=21.5,RH=40\r\n", time.Second), want: "[baud 9600 parity even format lines]", mute: true},
		"an echo":         {setting: "2400 8N", echoes: true, options: simulator.Options{Instrument: simulator.Modbus}, want: "modbus [baud 2400 units"},
		"only an echo":    {setting: "2400 8N", echoes: true, play: sends("", time.Hour), want: "nothing came"},
		"a slow answer":   {setting: "4800 8N", options: simulator.Options{Faults: simulator.Faults{ReplyDelay: 1500 * time.Millisecond}}, want: "[baud 4800 format cma dialect plain"},
		"bad checksums":   {setting: "4800 8N", options: simulator.Options{Faults: simulator.Faults{BadChecksum: 1}}, want: "would be held: bad checksum"},
		"a wrong zone":    {setting: "9600 8N", options: simulator.Options{Faults: simulator.Faults{ClockError: -8 * time.Hour}}, want: "check timezone"},
		"a rare speed":    {setting: "14400 8N", request: Request{Baud: 14400}, want: "[baud 14400 format cma dialect plain"},
		"a rare address":  {setting: "4800 8N", request: Request{Addresses: []string{"yxyz,007"}}, options: simulator.Options{Dialect: simulator.Addressed, Devices: []simulator.Address{{Type: "YXYZ", Number: "007"}}}, want: "devices [YXYZ,007]"},
		"pushed plain":    {setting: "4800 8N", play: fast(simulator.Options{}), want: "[baud 4800 format cma dialect plain devices [] poll 0]"},
		"pushed address":  {setting: "4800 8N", play: fast(simulator.Options{Dialect: simulator.Addressed}), want: "dialect addressed devices [YACS,000] poll 0]"},
		"pushed terminal": {setting: "4800 8N", play: fast(simulator.Options{Dialect: simulator.Terminal}), want: "dialect terminal devices [DMGD] poll 0]"},
		"only listening":  {setting: "4800 8N", request: Request{ListenOnly: true}, options: simulator.Options{Push: true}, want: "[baud 4800 format cma]", mute: true},
		"each minute":     {setting: "19200 8N", play: sends("$WIMWV,214.8,R,0.1,K,A*28\r\n", time.Minute), want: "[baud 19200 format nmea]"},
		"lines":           {setting: "38400 8N", play: sends("T=21.5,RH=40\r\n", time.Second), want: "[baud 38400 format lines]", mute: true},
		"a logger":        {setting: "115200 8N", play: sends(toa5, time.Second), want: "[baud 115200 format toa5]", mute: true},
		"gts":             {setting: "2400 8N", play: sends("\x01\r\r\n001\r\r\nSMCI01 BABJ 010000\r\r\nAAXX 01001\r\r\n57494 32960=\r\r\n\x03", time.Second), want: "[baud 2400 format gts]", mute: true},
		"another master":  {setting: "19200 8N", play: sends("\x01\x03\x00\x00\x00\x01\x84\x0a", time.Second), want: "a Modbus master is already polling on this line at 19200 8N1", mute: true},
		"binary traffic":  {setting: "9600 8N", play: sends(strings.Repeat("\xa5\x00\x92\x10\x80", 40), time.Second), want: "fit no known format", mute: true},
		"a stranger":      {setting: "19200 8N", play: refuses, want: `the device says "ERROR 7`},
		"silence":         {setting: "9600 8N", play: sends("", time.Hour), want: "nothing came"},
	} {
		if test.play == nil {
			test.play = simulated(test.setting, test.options)
		}
		o := probeWire(t, test.setting, test.request, test.echoes, test.play)
		if t.Logf("%s: %v", name, o.took.Round(time.Second)); !strings.Contains(o.text, test.want) || test.mute && len(o.written) > 0 {
			t.Errorf("%s, after %v and %d writes: %s", name, o.took, len(o.written), o.text)
		}
	}
}

func FuzzWhatIsHeard(f *testing.F) {
	for _, seed := range []string{"0R0,Ta=1.0C\r\n", "\x01\x83\x01\x80\xf0", "\x00\x01\x00\x00\x00\x05\x01\x04\x02\x00\x07", "BG,1,ED\r\n<F>\r\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, heard []byte) {
		if format, frames := recognise(heard); (format == "") != (len(frames) == 0) {
			t.Errorf("%q with %d frames", format, len(frames))
		}
		if address := wxtAddress(heard); address != "" && !isWXTAddress(address) {
			t.Errorf("the address %q", address)
		}
		_, _, _, _ = rtu().readings(heard), tcp().readings(heard), hasModbusRequest(heard), hasLine(heard)
	})
}
