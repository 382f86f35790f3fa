package simulator

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"stationgate/plugins"
)

// The dialects in which a Line takes commands.
const (
	Plain     = "plain"
	Addressed = "addressed"
	Terminal  = "terminal"
)

// Options describe a [Line]. Only Station is required.
type Options struct {
	Station Station
	Dialect string    // Plain by default
	Devices []Address // Collector by default. Without addresses, the first answers
	Push    bool      // send each frame as it is made, as after SETCOMWAY,1
	Clock   *Clock    // real time by default
	Since   time.Time // when the history begins; by default 30 days before the clock's start
	Baud    int       // paces what is sent, at ten bits a byte; 0 is as fast as it is read
	Faults  Faults

	// Instrument is WXT, NMEA or Modbus. It takes the place of the CMA devices.
	Instrument string
}

// Line is a station's devices on one serial line. They go on recording while nobody is connected.
// Its methods are safe for concurrent use.
type Line struct {
	mu         sync.Mutex
	opts       Options
	devices    []*device
	offset     time.Duration // of the devices' clock, as commands have set it
	commands   []string
	faultState faultState
	served     int
}

// NewLine returns a line that nobody is connected to yet.
func NewLine(opts Options) *Line {
	if opts.Clock == nil {
		opts.Clock = NewClock(time.Now(), 1)
	}
	if opts.Since.IsZero() {
		opts.Since = opts.Clock.Now().AddDate(0, 0, -30)
	}
	if len(opts.Devices) == 0 {
		opts.Devices = []Address{Collector}
	}
	l := &Line{opts: opts}
	for _, address := range opts.Devices {
		l.devices = append(l.devices, &device{address, l.factorySettings(address)})
	}
	return l
}

// SetFaults replaces the line's faults, from the next frame or command on.
func (l *Line) SetFaults(f Faults) {
	l.mu.Lock()
	l.opts.Faults = f
	l.mu.Unlock()
	// Wake the sessions: a clock error moves the start of the next minute.
	l.opts.Clock.Step(0)
}

// Commands returns the lines received so far, oldest first, without their line ends.
// A Modbus request is its unit, function, address and count in hex, as "01 04 00 0a 00 01".
// Of a run longer than 100,000 lines, only the end is kept.
func (l *Line) Commands() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.commands)
}

// Connections returns how many calls of Serve have begun. Minutes that begin after that are pushed.
func (l *Line) Connections() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.served
}

// Now reads the devices' own clock, with its error and whatever a command has set.
func (l *Line) Now() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.now()
}

func (l *Line) clockOffset() time.Duration { return l.offset + l.opts.Faults.ClockError }

func (l *Line) now() time.Time {
	return l.opts.Clock.Now().Add(l.clockOffset()).In(Beijing)
}

// session is one connection to a line.
type session struct {
	*Line
	minutes minutes
	history *download // the request for history that is being answered
}

// Serve talks on port until ctx ends, which is no error, or the port fails. If the port
// is an io.Closer it is closed by then, since nothing else would free a blocked read or write.
func (l *Line) Serve(ctx context.Context, port io.ReadWriter) error {
	talking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if closer, ok := port.(io.Closer); ok {
		defer closer.Close()
		defer context.AfterFunc(talking, func() { _ = closer.Close() })()
	}
	s := &session{Line: l, minutes: minutes{clock: l.opts.Clock}}
	greeting := s.begin()
	if l.opts.Instrument != "" {
		stop(s.playInstrument(talking, port, stop))
	} else {
		commands := make(chan string, 256)
		go func() { stop(l.listen(port, commands)) }()
		stop(s.talk(talking, port, greeting, commands))
	}
	if ctx.Err() == nil {
		return fmt.Errorf("simulated line: %w", context.Cause(talking))
	}
	return nil
}

func (s *session) begin() (greeting []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.served++; s.served > 1 {
		s.opts.Faults.MuteUntilReopened = false
	}
	s.minutes.restart(s.clockOffset())
	if s.opts.Faults.Login && !s.mute() {
		return s.textLine("$LOGIN," + s.opts.Station.ID)
	}
	return nil
}

func (l *Line) listen(port io.Reader, commands chan<- string) error {
	lines := bufio.NewScanner(port)
	for lines.Scan() {
		command := strings.TrimSpace(lines.Text())
		if command == "" {
			continue
		}
		l.note(command)
		select {
		case commands <- command:
		default: // a device's input buffer overflows too
		}
	}
	return cmp.Or(lines.Err(), io.EOF)
}

func (l *Line) note(command string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.commands = append(l.commands[max(0, len(l.commands)-99_999):], command)
}

// talk sends one thing at a time: a reply, a minute's frames, or a frame of history.
func (s *session) talk(ctx context.Context, port io.Writer, out []byte, commands <-chan string) error {
	for {
		if err := s.send(ctx, port, out); err != nil {
			return err
		}
		timer, moved := s.minutes.wakeups()
		if s.history != nil {
			timer = time.After(0)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case command := <-commands:
			var delay time.Duration
			out, delay = s.answer(command)
			plugins.Sleep(ctx, delay)
		case <-timer:
			out = s.nextUnprompted()
		case <-moved:
			out = s.nextUnprompted()
		}
	}
}

// nextUnprompted returns the frames of a minute that has begun, or else the next frame of history.
func (s *session) nextUnprompted() (out []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at, due := s.minutes.next(s.clockOffset())
	if s.mute() {
		s.history = nil
		return nil
	}
	if !due {
		return s.nextOfHistory()
	}
	for _, d := range s.devices {
		if d.settings["SETCOMWAY"] != "1" {
			continue
		}
		out = append(out, s.record(series{d, false}, at)...)
		if at.In(Beijing).Minute() == 0 && s.opts.Station.Layout != Datadick {
			out = append(out, s.record(series{d, true}, at)...)
		}
	}
	return out
}

func (l *Line) mute() bool { return l.opts.Faults.Mute || l.opts.Faults.MuteUntilReopened }

func (s *session) send(ctx context.Context, port io.Writer, out []byte) error {
	s.mu.Lock()
	garbled := s.opts.Faults.Garbled
	s.mu.Unlock()
	if garbled {
		for i, b := range out {
			out[i] = byte(mix(uint64(b))) | 0x80
		}
	}
	piece := max(1, len(out))
	if s.opts.Baud > 0 {
		piece = max(1, s.opts.Baud/500) // a fiftieth of a second's worth
	}
	for p := range slices.Chunk(out, piece) {
		if _, err := port.Write(p); err != nil {
			return err
		}
		if s.opts.Baud > 0 {
			plugins.Sleep(ctx, time.Duration(len(p))*10*time.Second/time.Duration(s.opts.Baud))
		}
	}
	return nil
}
