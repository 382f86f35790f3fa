package probe

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
	"stationgate/plugins/line"
)

// A greeting is a request whose answer shows that speed and framing are right. Greetings follow each
// other closely, since a late answer shows that as well as a prompt one.
type greeting struct {
	request []byte
	pause   time.Duration
}

const (
	shortPause, longPause = 50 * time.Millisecond, 150 * time.Millisecond
	// lastPause follows all the greetings at one setting.
	lastPause = 700 * time.Millisecond
	// slowly multiplies the pauses where noise has come: a slow answer may have met the next greeting.
	slowly = 5
)

func textGreeting(text string, pause time.Duration) greeting {
	return greeting{[]byte(text + "\r\n"), pause}
}

func (s *search) greetings() []greeting {
	// The empty line ends whatever the device has made of the last setting's bytes.
	all := slices.Concat([]greeting{textGreeting("", shortPause)}, s.cmaGreetings(), s.wxtGreetings())
	if s.options.DataBits == 8 {
		all = append(all, s.modbusGreetings()...)
	}
	return append(all, greeting{nil, lastPause})
}

// sweep greets at each setting, until a known device answers.
func (s *search) sweep(settings []line.Options) *Finding {
	if s.remote() {
		if found := s.askModbusTCP(); found != nil {
			return found
		}
	}
	noise, order := make([]int, len(settings)), make([]int, len(settings))
	for i, o := range settings {
		found, heard := s.try(o, 1)
		if found != nil || s.err != nil {
			return found
		}
		if hasLine(heard) { // The setting is right, and the device is unknown.
			s.err = s.unknown()
			return nil
		}
		noise[i], order[i] = len(heard), i
	}
	// A very slow answer comes as noise at the next setting.
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(noise[b], noise[a]) })
	for _, i := range order[:min(2, len(order))] {
		for j := i; j >= max(0, i-1) && (noise[i] > strayBytes || s.remote()); j-- {
			if found, _ := s.try(settings[j], slowly); found != nil {
				return found
			}
		}
	}
	return nil
}

// try greets at one setting. If it finds nothing, it returns what it heard.
func (s *search) try(o line.Options, pace time.Duration) (found *Finding, heard []byte) {
	if s.tune(o); s.err != nil {
		return nil, nil
	}
	s.warn()
	s.Say("Asking" + s.at() + ".")
	greetings := s.greetings()
	for _, g := range greetings {
		if heard = append(heard, s.exchange(g.request, g.pause*pace)...); len(heard) == 0 {
			continue
		}
		for _, echo := range greetings[1:] {
			heard = bytes.TrimLeft(bytes.ReplaceAll(heard, echo.request, nil), "\r\n")
		}
		if format, _ := recognise(heard); format != "" || hasLine(heard) || hasModbusAnswer(heard) {
			heard = append(heard, s.drain(max(replyTime, replyTime/2*pace))...)
			found = s.identify(heard)
			break
		}
		if len(heard) > strayBytes && pace == 1 {
			break
		}
	}
	s.remember(heard)
	return found, heard
}

// identify asks the questions that suit what a device has said.
func (s *search) identify(heard []byte) *Finding {
	format, frames := recognise(heard)
	switch address := wxtAddress(heard); {
	case format == "" && hasModbusAnswer(heard):
		return s.askModbus(rtu(), heard)
	case format == bulletin.WXT, format == "" && address != "":
		return cmp.Or(s.askWXT(address), s.ifUnasked(format, frames))
	case format == bulletin.CMA, format == "":
		return cmp.Or(s.askCMA(frames), s.ifUnasked(format, frames))
	}
	return s.sendsByItself(format, frames)
}

// ifUnasked is the finding for frames that turned out to be no answer, or nil if there were none.
func (s *search) ifUnasked(format string, frames []plugins.Bulletin) *Finding {
	if len(frames) == 0 {
		return nil
	}
	return s.found("serial", format+" that comes unasked", "format", format).describe(frames)
}
