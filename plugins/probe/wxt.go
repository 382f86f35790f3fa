package probe

import (
	"regexp"

	"stationgate/plugins/bulletin"
)

func isWXTAddress(address string) bool {
	return regexp.MustCompile(`^[0-9A-Za-z]$`).MatchString(address)
}

// wxtGreetings asks any WXT for its address. Several on one line would all answer that, so the usual address is polled first.
func (s *search) wxtGreetings() []greeting {
	all := []greeting{textGreeting("0R0", longPause)}
	for _, address := range s.Addresses {
		if isWXTAddress(address) {
			all = append(all, textGreeting(address+"R0", longPause))
		}
	}
	return append(all, textGreeting("?", shortPause))
}

// wxtAddress returns the address that starts a WXT's data message or error, or is its answer to "?". It may be "".
func wxtAddress(heard []byte) string {
	if match := regexp.MustCompile(`(?:^|[^!-~ ])([0-9A-Za-z])(?:[Rr][0-9],|[Tt]X,|\r\n)`).FindSubmatch(heard); match != nil {
		return string(match[1])
	}
	return ""
}

// askWXT prefers the poll whose answer has a CRC.
func (s *search) askWXT(address string) *Finding {
	if address == "" {
		return nil
	}
	for _, request := range []string{address + "r0", address + "R0"} {
		if frames := cut(bulletin.WXT, s.ask(bulletin.WXTRequest(request), replyTime)); len(frames) > 0 {
			return s.found("serial", "a Vaisala WXT", "format", bulletin.WXT, "requests", []string{request}).describe(frames)
		}
	}
	return nil
}
