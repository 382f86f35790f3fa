package simulator

import (
	"bytes"
	"fmt"
	"sync"
	"time"

	"stationgate/plugins"
)

// Layout is the arrangement of a frame's first fields.
type Layout int

// The three layouts of a BG frame, and the DATADICK frame. A status frame is always DATADICK.
const (
	WithPosition Layout = iota
	Short
	WithVersion
	Datadick
)

// Address names a device on a line.
type Address struct{ Type, Number string }

// String returns the address as commands spell it, such as "YTMP,000".
func (a Address) String() string { return a.Type + "," + a.Number }

func (a Address) radiation() bool { return a.Type == "YROS" || a.Type == "YTRS" }

// Collector and Radiometer are the devices that make surface and radiation frames by default.
var (
	Collector  = Address{"YACS", "000"}
	Radiometer = Address{"YROS", "000"}
)

const (
	position      = "303600,1140300,00236,"
	unsetPosition = "\xff\xff\xff\xff\xff\xff,\xff\xff\xff\xff\xff\xff\xff,\xff\xff\xff\xff\xff,"
	stampForm     = "20060102150405"
	// frameOverhead is what surrounds the form, with a position and a station id of five characters.
	frameOverhead = len("BG,57494," + position + "01,YACS,000," + stampForm + ",001," + "0000,ED")
)

type frameKind struct {
	device   Address
	interval string
	form     *form
}

var frameKinds = sync.OnceValue(func() map[string]frameKind {
	sized := func(elements []element, size int) *form { return frameForm(elements, size-frameOverhead) }
	return map[string]frameKind{
		plugins.SurfaceMinute:   {Collector, "001", sized(surfaceElements, 500)},
		plugins.SurfaceHourly:   {Collector, "160", sized(surfaceElements, 1300)},
		plugins.RadiationMinute: {Radiometer, "001", sized(radiationElements, 360)},
		plugins.RadiationHourly: {Radiometer, "160", sized(radiationElements, 360)},
		plugins.Status:          {Collector, "", healthForm(9700-58, "N,%02d,", "%s,", ",", "")},
		// No device is known to send these two, so their types are made up.
		plugins.AcidRain: {Address{"YACR", "000"}, "083", sized(rainElements, 300)},
		plugins.Metadata: {Address{"YMTA", "000"}, "000", sized(surfaceElements, 500)},
	}
})

var benchKind = sync.OnceValue(func() frameKind {
	return frameKind{Collector, "001", frameForm(surfaceElements, 515-frameOverhead)}
})

// Frame returns the frame of a kind for a time, without a line end.
func (s Station) Frame(kind string, at time.Time) []byte { return s.AppendFrame(nil, kind, at) }

// AppendFrame is [Station.Frame] without the allocation.
func (s Station) AppendFrame(dst []byte, kind string, at time.Time) []byte {
	return s.appendFrame(dst, frameKinds()[kind], at, position)
}

// AppendBenchFrame appends a surface minute frame of 515 bytes, given an ID of five characters.
func (s Station) AppendBenchFrame(dst []byte, at time.Time) []byte {
	return s.appendFrame(dst, benchKind(), at, position)
}

// DeviceFrame returns the frame that a [Line] without faults sends for a device and a time.
func (s Station) DeviceFrame(device Address, hourly bool, at time.Time) []byte {
	return s.appendFrame(nil, kindOf(device, hourly), at, position)
}

func kindOf(device Address, hourly bool) frameKind {
	minute, hour := plugins.SurfaceMinute, plugins.SurfaceHourly
	if device.radiation() {
		minute, hour = plugins.RadiationMinute, plugins.RadiationHourly
	}
	kind := frameKinds()[minute]
	if hourly {
		kind = frameKinds()[hour]
	}
	kind.device = device
	return kind
}

func (s Station) appendFrame(dst []byte, kind frameKind, at time.Time, position string) []byte {
	start := len(dst)
	status := kind.interval == ""
	switch {
	case status:
		dst = appendAll(dst, "DATADICK,V202201,", s.ID, ",", kind.device.Type, "00,N01,ST,")
	case s.Layout == Datadick:
		dst = appendAll(dst, "DATADICK,V202201,", s.ID, ",", kind.device.Type, kind.device.Number, ",N01,OB,")
	case s.Layout == Short:
		dst = appendAll(dst, "BG,", s.ID, ",01,", kind.device.Type, ",", kind.device.Number, ",")
	case s.Layout == WithVersion:
		dst = appendAll(dst, "BG,001,", s.ID, ",", position, "01,", kind.device.Type, ",", kind.device.Number, ",")
	default:
		dst = appendAll(dst, "BG,", s.ID, ",", position, "01,", kind.device.Type, ",", kind.device.Number, ",")
	}
	dst = append(at.In(s.zone()).AppendFormat(dst, stampForm), ',')
	if !status && s.Layout != Datadick {
		dst = appendAll(dst, kind.interval, ",")
	}
	dst = kind.form.fill(dst, s.weather(at))
	n := sum(dst[start:])
	return append(dst, byte('0'+n/1000%10), byte('0'+n/100%10), byte('0'+n/10%10), byte('0'+n%10), ',', 'E', 'D')
}

var terminalForms = sync.OnceValue(func() map[byte]*form {
	return map[byte]*form{'G': reportForm(surfaceElements, 160, " "), 'R': reportForm(radiationElements, 50, " ")}
})

// TerminalLine returns an older station's answer to DMGD, DMRD, DHGD or DHRD, without a line end.
func (s Station) TerminalLine(command string, at time.Time) []byte {
	f := terminalForms()[command[2]]
	mask := bytes.Repeat([]byte("1"), len(f.blanks))
	line := fmt.Appendf(nil, "%s %s %s %s ", command, s.ID, at.In(s.zone()).Format("2006-01-02 15:04"), mask)
	return f.fill(line, s.weather(at))
}

func appendAll(dst []byte, parts ...string) []byte {
	for _, part := range parts {
		dst = append(dst, part...)
	}
	return dst
}

func sum(p []byte) (n int) {
	for _, b := range p {
		n += int(b)
	}
	return n
}
