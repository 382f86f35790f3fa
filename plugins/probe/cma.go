package probe

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

// scanPause is how long a scan waits at each address. A later answer names its device itself.
const scanPause = 250 * time.Millisecond

func isCMAAddress(address string) bool {
	return regexp.MustCompile(`^(?i)Y[A-Z0-9]{3,6},[A-Z0-9]{3}$`).MatchString(address)
}

// cmaAddresses returns the addresses that were asked for, and then each known type of device with these numbers.
func (s *search) cmaAddresses(numbers ...string) (addresses []string) {
	for _, address := range s.Addresses {
		if isCMAAddress(address) {
			addresses = append(addresses, strings.ToUpper(address))
		}
	}
	for _, number := range numbers {
		for kind := range strings.FieldsSeq("YACS YTMP YHMS YTPS YWPD YTBR YAWP YSDR YCCL YNAI YROS YTRS") {
			addresses = append(addresses, kind+","+number)
		}
	}
	return addresses
}

func (s *search) cmaGreetings() []greeting {
	all := []greeting{textGreeting("READDATA", longPause), textGreeting("DMGD", longPause)}
	for _, address := range s.cmaAddresses("000") {
		all = append(all, textGreeting("READDATA,"+address, shortPause))
	}
	return all
}

// askCMA tries each dialect. heard has the frames that the greetings brought.
func (s *search) askCMA(heard []plugins.Bulletin) *Finding {
	var plain []byte
	if len(heard) == 0 || !isTerminalFrame(heard[0]) {
		plain = s.ask("READDATA", replyTime)
	}
	// One frame may be a device's own, at the top of a minute. Two are answers.
	if frames := cut(bulletin.CMA, plain); len(frames) > 0 && len(cut(bulletin.CMA, s.ask("READDATA", replyTime))) > 0 {
		return s.foundCMA("plain", nil).describe(frames)
	}
	if len(heard) == 0 || isTerminalFrame(heard[0]) {
		frames := cut(bulletin.CMA, slices.Concat(s.ask("DMGD", replyTime), s.ask("DMRD", replyTime)))
		if frames = slices.DeleteFunc(frames, func(b plugins.Bulletin) bool { return !isTerminalFrame(b) }); len(frames) > 0 {
			return s.foundCMA("terminal", devicesOf(frames)).describe(frames)
		}
	}
	const noRecord = "It has no record to give yet: check that it is recording."
	if bytes.Contains(plain, []byte("<F>")) {
		return s.foundCMA("plain", nil).note(noRecord)
	}
	devices, frames := s.scanAddresses(slices.Concat(s.cmaAddresses("000", "001"), devicesOf(heard)))
	switch {
	case len(devices) == 0:
		return nil
	case len(frames) == 0:
		return s.foundCMA("addressed", devices).note(noRecord)
	}
	return s.foundCMA("addressed", devices).describe(frames).note("Only the usual types with the numbers 000 and 001 were tried: add any others to devices.")
}

// scanAddresses returns the addresses that answer, and their frames.
func (s *search) scanAddresses(addresses []string) (devices []string, frames []plugins.Bulletin) {
	s.Say("Looking for the devices' addresses.")
	addresses = slices.DeleteFunc(addresses, func(a string) bool { return !isCMAAddress(a) })
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	var heard []byte
	for _, address := range addresses {
		heard = append(heard, s.ask("READDATA,"+address, scanPause)...)
	}
	heard = append(heard, s.drain(replyTime)...)
	frames = cut(bulletin.CMA, heard)
	answered := devicesOf(frames)
	return slices.DeleteFunc(addresses, func(a string) bool {
		return !slices.Contains(answered, a) && !bytes.Contains(heard, []byte("<"+a+","))
	}), frames
}

// pushingCMA finds the dialect of a device that sends by itself, which commands and backfill need. A frame
// proves nothing there, so it asks for a report.
func (s *search) pushingCMA(frames []plugins.Bulletin) *Finding {
	if !s.ListenOnly {
		frames = append(frames, cut(bulletin.CMA, s.receive(nil, burstGap, replyTime))...) // Other devices may follow.
	}
	devices, dialect := devicesOf(frames), ""
	hasReply := func(request, pattern string) bool {
		heard := s.ask(request, replyTime)
		reply := regexp.MustCompile(pattern)
		return reply.Match(heard) || len(heard) > 0 && reply.Match(s.receive(nil, replyTime, replyTime))
	}
	const anyReply = `(?i)<[ -~]*>|BAD ?COMMAND`
	switch {
	case s.ListenOnly:
	case isTerminalFrame(frames[0]):
		if hasReply("STAT", anyReply) {
			dialect = "terminal"
		}
	case hasReply("STAT", anyReply):
		dialect, devices = "plain", nil
	case isCMAAddress(devices[0]) && hasReply("STAT,"+devices[0], "<"+devices[0]+","):
		dialect = "addressed"
	}
	if dialect == "" {
		return s.ifUnasked(bulletin.CMA, frames).note("No dialect is known, so gaps cannot be filled.")
	}
	f := s.foundCMA(dialect, devices).describe(frames).note("It sends by itself, so it is not polled.")
	f.Settings = append(f.Settings, "poll", "0")
	return f
}

func (s *search) foundCMA(dialect string, devices []string) *Finding {
	return s.found("serial", "a CMA device in the "+dialect+" dialect", "format", bulletin.CMA, "dialect", dialect, "devices", devices)
}

// isTerminalFrame reports whether a frame is a reply such as DMGD's, whose device is its command.
func isTerminalFrame(b plugins.Bulletin) bool { return !strings.Contains(b.Device, ",") }

func devicesOf(frames []plugins.Bulletin) (devices []string) {
	for _, b := range frames {
		// The settings of a terminal name only its minute commands.
		if device := strings.NewReplacer("DHGD", "DMGD", "DHRD", "DMRD").Replace(b.Device); !slices.Contains(devices, device) {
			devices = append(devices, device)
		}
	}
	return devices
}
