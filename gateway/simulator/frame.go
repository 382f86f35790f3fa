package simulator

import (
	"fmt"
	"slices"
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

var benchProduct = sync.OnceValue(func() product {
	const size = 515 - frameOverhead
	return product{device: Collector, frameID: "001", frame: frameForm(surfaceElements, size), datadick: datadickForm(surfaceElements, size)}
})

// Frame returns the frame of a kind for a time, without a line end.
func (s Station) Frame(kind string, at time.Time) []byte { return s.AppendFrame(nil, kind, at) }

// AppendFrame is [Station.Frame] without the allocation.
func (s Station) AppendFrame(dst []byte, kind string, at time.Time) []byte {
	return s.appendFrame(dst, products()[kind], at, position)
}

// AppendBenchFrame appends a surface minute frame of 515 bytes, given an ID of five characters.
func (s Station) AppendBenchFrame(dst []byte, at time.Time) []byte {
	return s.appendFrame(dst, benchProduct(), at, position)
}

// DeviceFrame returns the frame that a [Line] without faults sends for a device and a time.
func (s Station) DeviceFrame(device Address, hourly bool, at time.Time) []byte {
	return s.appendFrame(nil, productOf(device, hourly), at, position)
}

// productOf returns the minute or hourly frames of a device.
func productOf(device Address, hourly bool) product {
	kind, hourlyKind := plugins.SurfaceMinute, plugins.SurfaceHourly
	if device.radiation() {
		kind, hourlyKind = plugins.RadiationMinute, plugins.RadiationHourly
	}
	if hourly {
		kind = hourlyKind
	}
	p := products()[kind]
	p.device = device
	return p
}

func (s Station) appendFrame(dst []byte, p product, at time.Time, position string) []byte {
	start, stamp := len(dst), at.In(Beijing).Format(stampForm)
	switch {
	case p.frameID == "":
		dst = fmt.Appendf(dst, "DATADICK,V202201,%s,%s00,N01,ST,%s,", s.ID, p.device.Type, stamp)
	case s.Layout == Datadick:
		dst = fmt.Appendf(dst, "DATADICK,V202201,%s,%s,OB,%s,", s.ID, p.device, stamp)
		p.frame = p.datadick
	case s.Layout == Short:
		dst = fmt.Appendf(dst, "BG,%s,01,%s,%s,%s,", s.ID, p.device, stamp, p.frameID)
	case s.Layout == WithVersion:
		dst = fmt.Appendf(dst, "BG,001,%s,%s01,%s,%s,%s,", s.ID, position, p.device, stamp, p.frameID)
	default:
		dst = fmt.Appendf(dst, "BG,%s,%s01,%s,%s,%s,", s.ID, position, p.device, stamp, p.frameID)
	}
	dst = p.frame.fill(dst, s.weather(at))
	return fmt.Appendf(dst, "%04d,ED", sum(dst[start:])%10000)
}

var terminalForms = sync.OnceValue(func() map[byte]*form {
	return map[byte]*form{
		'G': replyForm(57, surfaceElements, map[int]string{
			1: "AEC", 2: "AFC", 3: "AED", 4: "AFD", 5: "AEF", 6: "AFF", 7: "AEA", 8: "AFA", 9: "AHA", 10: "AHC",
			21: "AAA5", 22: "AAA5", 27: "ADA5", 28: "ADC", 29: "ADB", 30: "AGA", 31: "ABA", 32: "ABB", 33: "AB5", 34: "AB10",
			35: "AB15", 36: "AB20", 37: "AB40", 38: "AB80", 39: "AB160", 40: "AB320", 41: "ALA", 43: "AMA", 44: "AMB",
		}),
		'R': replyForm(51, append(slices.Clip(radiationElements), ultraviolet), map[int]string{1: "AJA", 27: ultraviolet.name}),
	}
})

// TerminalLine returns an older station's answer to DMGD, DMRD, DHGD or DHRD, without a line end.
func (s Station) TerminalLine(command string, at time.Time) []byte {
	line := fmt.Appendf(nil, "%s %s %s ", command, s.ID, at.In(Beijing).Format("2006-01-02 15:04"))
	return terminalForms()[command[2]].fill(line, s.weather(at))
}

func sum(p []byte) (n int) {
	for _, b := range p {
		n += int(b)
	}
	return n
}
