// Package probe finds out what is on a line: its speed, framing, format and dialect.
//
// It listens first (listen.go). If the line is silent, it sends requests that only read, at one speed and framing
// after another, until something answers (sweep.go). Each family of devices then has its own questions, in cma.go,
// wxt.go and modbus.go. It never writes into traffic that it does not understand.
//
// Of this module it imports only the contract and packages bulletin and line.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/line"
)

const (
	// firstListen is how long a line must be silent before anything is written, unless the request says otherwise.
	firstListen = 6 * time.Second
	// lastListen is long enough for a device that answers nothing, and sends once a minute.
	lastListen = 65 * time.Second
)

// Request says where to look, and how.
type Request struct {
	Device     string        // a path, or tcp://host:port
	Baud       int           // the only speed to try; 0 tries the usual ones
	Addresses  []string      // to try beside the usual ones: such as "YTMP,007", a WXT's letter, or a Modbus unit
	Listen     time.Duration // how long to wait for a device that sends by itself; 0 is a few seconds
	ListenOnly bool
	Say        func(text string) // tells a person what is about to happen
}

// Finding is the input that suits a line.
type Finding struct {
	Type     string
	Settings []any    // keys and values in turn
	Notes    []string // the first says what was found
}

// Find probes a line until it knows the device, has tried everything, or ctx ends.
func Find(ctx context.Context, r Request) (*Finding, error) {
	base := line.Defaults()
	base.Device, base.Baud = r.Device, cmp.Or(r.Baud, base.Baud)
	if err := base.Validate(); err != nil {
		return nil, err
	}
	for _, address := range r.Addresses {
		if _, isUnit := modbusUnit(address); !isUnit && !isCMAAddress(address) && !isWXTAddress(address) {
			return nil, fmt.Errorf("address: %q is not a CMA device such as YTMP,001, a WXT's letter or digit, or a Modbus unit from 1 to 255", address)
		}
	}
	if names := base.OtherUsers(); len(names) > 0 {
		return nil, fmt.Errorf("%s is also open in %s, which would take the answers; %s", r.Device, strings.Join(names, " and "), line.StopOthers)
	}
	s := &search{Request: r, ctx: ctx, options: base, retune: (*line.Options).Retune}
	if s.open(); errors.Is(s.err, line.ErrBusy) {
		return nil, fmt.Errorf("%w. If it is the daemon, `stationgate monitor` shows the line while that runs", s.err)
	} else if s.err != nil {
		return nil, s.err
	}
	defer func() { _ = s.port.Close() }() // a socket may have been replaced
	return s.run()
}

// A search is one probing of an open line. After an error its methods do nothing, and hear nothing.
type search struct {
	Request
	ctx     context.Context
	port    line.Port
	options line.Options // in force
	retune  func(*line.Options, line.Port) error
	err     error

	hasWritten bool
	sample     []byte // the best clue so far that was not understood
	sampleAt   string // the speed and framing at which it came
}

func (s *search) open() {
	port, err := s.options.OpenPort(s.ctx, plugins.Env{})
	if s.err = err; err == nil {
		s.port = port
	}
}

func (s *search) run() (*Finding, error) {
	settings := s.candidates()
	patience := cmp.Or(s.Listen, firstListen)
	if s.ListenOnly {
		patience = cmp.Or(s.Listen, lastListen)
	}
	found, busy := s.listen(settings, patience)
	if found == nil && !busy && !s.ListenOnly {
		if found = s.sweep(settings); found == nil && patience < lastListen && s.err == nil {
			s.Say("Nothing known has answered. The device may send by itself once a minute.")
			found, _ = s.listen(settings, lastListen)
		}
	}
	switch {
	case s.err != nil:
		return nil, s.err
	case found != nil:
		return found, nil
	}
	return nil, s.unknown()
}

// unknown returns the error for a line on which nothing known was found.
func (s *search) unknown() error {
	switch {
	case s.sample == nil:
		return fmt.Errorf("nothing came from %s; check the device's power, and that transmit and receive are not swapped. "+
			"A device with an unusual address or speed needs --address or --baud", s.Device)
	case hasLine(s.sample):
		return fmt.Errorf("the device says %s%s, but knows none of the requests; "+
			"take its poll from its manual, and set requests and format = \"lines\"", line.Sample(s.sample), s.sampleAt)
	}
	return fmt.Errorf("%s gives bytes that fit no known format, such as %s%s; check the wiring, RS-232 against RS-485, and the device's manual",
		s.Device, line.Sample(s.sample), s.sampleAt)
}

// candidates returns the speeds and framings to try, the likeliest first. A device server has its own.
func (s *search) candidates() (settings []line.Options) {
	if s.remote() {
		return []line.Options{s.options}
	}
	speeds := []int{9600, 19200, 4800, 115200, 38400, 57600, 2400, 1200}
	if s.Baud != 0 {
		speeds = []int{s.Baud}
	}
	ranks := map[line.Options]int{}
	// A receiver looks at only one stop bit, so their number cannot be found.
	for _, framing := range []struct {
		bits   int
		parity string
		rank   int
	}{{8, "none", 0}, {8, "even", 8}, {7, "even", 10}, {8, "odd", 13}, {7, "odd", 15}} {
		for i, baud := range speeds {
			o := s.options
			o.Baud, o.DataBits, o.Parity = baud, framing.bits, framing.parity
			settings, ranks[o] = append(settings, o), framing.rank+i
		}
	}
	slices.SortStableFunc(settings, func(a, b line.Options) int { return ranks[a] - ranks[b] })
	return settings
}

func (s *search) remote() bool {
	_, remote := s.options.Server()
	return remote
}

func (s *search) tune(o line.Options) {
	if s.err == nil && o != s.options {
		s.options, s.err = o, s.retune(&o, s.port)
	}
}

// at words the speed and framing in force, such as " at 9600 8N1".
func (s *search) at() string {
	if s.remote() {
		return ""
	}
	return fmt.Sprintf(" at %d %d%s1", s.options.Baud, s.options.DataBits, strings.ToUpper(s.options.Parity[:1]))
}

// remember keeps bytes that were not understood, for the error at the end. Text is the better clue.
func (s *search) remember(heard []byte) {
	if len(heard) > 0 && (s.sample == nil || hasLine(heard) && !hasLine(s.sample)) {
		s.sample, s.sampleAt = heard, s.at()
	}
}

// found returns a finding with the line's settings in force, and then these.
func (s *search) found(inputType, what string, settings ...any) *Finding {
	f := &Finding{Type: inputType, Settings: []any{"device", s.Device}, Notes: []string{"Found " + what + s.at() + "."}}
	if !s.remote() {
		f.Settings = append(f.Settings, "baud", s.options.Baud)
	}
	if s.options.DataBits != 8 {
		f.Settings = append(f.Settings, "data_bits", s.options.DataBits)
	}
	if s.options.HasParity() {
		f.Settings = append(f.Settings, "parity", s.options.Parity)
	}
	f.Settings = append(f.Settings, settings...)
	return f
}

func (f *Finding) note(format string, args ...any) *Finding {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
	return f
}
