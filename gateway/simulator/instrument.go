package simulator

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"math"
	"net"
	"strings"
	"time"

	"stationgate/plugins"
)

// The instruments that a Line can play in place of CMA devices.
const (
	WXT    = "wxt"    // a Vaisala WXT at address 0, in its ASCII protocol
	NMEA   = "nmea"   // a weather talker, which always pushes
	Modbus = "modbus" // a sensor with unit id 1
)

// Reading is what the instruments measure in one minute.
type Reading struct {
	Temperature, DewPoint float64 // in °C
	Humidity              float64 // in percent
	Pressure              float64 // in hPa
	WindDirection         float64 // in degrees
	WindSpeed             float64 // in m/s
}

// Reading returns the weather in the minute that holds at. Each value is a whole number of tenths.
func (s Station) Reading(at time.Time) Reading {
	w := s.weather(at)
	read := func(e element) float64 { return float64(w.read(&e, int(e.driver))) }
	r := Reading{
		Temperature:   read(element{shape: signed, mean: 165, yearly: 120, daily: 45, swing: 60, jitter: 2, driver: heat}) / 10,
		Humidity:      read(element{shape: percent, mean: 70, yearly: 4, daily: -16, swing: 22, jitter: 1.5, driver: moisture}),
		Pressure:      read(element{shape: signed, mean: 10130, yearly: -90, daily: -9, swing: 80, jitter: 1, driver: pressure}) / 10,
		WindDirection: read(element{shape: bearing, mean: 120, yearly: 40, daily: 15, swing: 200, jitter: 35, driver: veer}),
		WindSpeed:     read(element{shape: positive, mean: 24, daily: 8, swing: 26, jitter: 9, driver: wind}) / 10,
	}
	magnus := math.Log(r.Humidity/100) + 17.62*r.Temperature/(243.12+r.Temperature)
	r.DewPoint = math.Round(10*243.12*magnus/(17.62-magnus)) / 10
	return r
}

// An instrument is how a device other than a CMA collector talks. Its functions are called with Line.mu held.
type instrument struct {
	split     bufio.SplitFunc             // cuts what arrives into requests
	describe  func(request []byte) string // for Line.Commands
	answer    func(request []byte) []byte
	push      func() []byte // nil if it only answers
	pushEvery time.Duration
}

func (l *Line) instrument(port io.ReadWriter) instrument {
	text := func(request []byte) string { return strings.TrimSpace(string(request)) }
	switch l.opts.Instrument {
	case WXT:
		wxt := instrument{split: bufio.ScanLines, describe: text, answer: l.answerWXT, pushEvery: 5 * time.Second}
		if l.opts.Push {
			wxt.push = func() []byte { return l.wxtMessages("r", "1235") }
		}
		return wxt
	case NMEA:
		return instrument{split: bufio.ScanLines, describe: text, answer: func([]byte) []byte { return nil }, push: l.nmeaSentences, pushEvery: time.Second}
	}
	_, socket := port.(*net.TCPConn)
	return instrument{split: splitModbus(socket), describe: describeModbus, answer: l.answerModbus}
}

// playInstrument pushes and answers until ctx ends or the port fails. A failed read is reported to stop.
func (s *session) playInstrument(ctx context.Context, port io.ReadWriter, stop func(error)) error {
	device, requests := s.instrument(port), make(chan []byte, 256)
	go func() {
		scanner := bufio.NewScanner(port)
		for scanner.Split(device.split); scanner.Scan(); {
			if command := device.describe(scanner.Bytes()); command != "" {
				s.note(command)
				select {
				case requests <- []byte(scanner.Text()):
				default: // a device's input buffer overflows too
				}
			}
		}
		stop(cmp.Or(scanner.Err(), io.EOF))
	}()
	var push <-chan time.Time
	if device.push != nil {
		push = time.Tick(device.pushEvery)
	}
	for {
		var out []byte
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-push:
			out, _ = s.unlessMute(device.push)
		case request := <-requests:
			var delay time.Duration
			out, delay = s.unlessMute(func() []byte { return device.answer(request) })
			plugins.Sleep(ctx, delay)
		}
		if err := s.send(ctx, port, out); err != nil {
			return err
		}
	}
}

// unlessMute returns what say gives, and how long the device takes over a reply.
func (l *Line) unlessMute(say func() []byte) (out []byte, delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mute() {
		return nil, 0
	}
	return say(), l.opts.Faults.ReplyDelay
}

func (l *Line) reading() Reading { return l.opts.Station.Reading(l.now()) }

// withFaults returns what goes on the wire for a line of readings.
func (l *Line) withFaults(text string) []byte {
	return l.faultState.apply(&l.opts.Faults, l.opts.Station.ID, []byte(text))
}

// crc16 is the CRC with the reflected polynomial 0xA001. A WXT starts it at 0, and Modbus at 0xFFFF.
func crc16(crc uint16, data []byte) uint16 {
	for _, b := range data {
		crc ^= uint16(b)
		for range 8 {
			crc = crc>>1 ^ 0xA001*(crc&1)
		}
	}
	return crc
}
