package simulator

import (
	"fmt"
	"regexp"
	"strings"
)

// answerWXT answers a line in the ASCII protocol of a Vaisala WXT.
func (l *Line) answerWXT(request []byte) []byte {
	command := strings.TrimSpace(string(request))
	reply := func(text string) []byte { return []byte(text + l.opts.Faults.lineEnd()) }
	poll := regexp.MustCompile(`^0([Rr])([01235]?)([@-\x7f]{3})?$`).FindStringSubmatch(command)
	switch {
	case command == "?", command == "0":
		return reply("0")
	case command == "0XU":
		return reply("0XU,A=0,M=P,T=0,C=2,I=0,B=19200,D=8,P=N,S=1,L=25,N=WXT530,V=3.85")
	case command[0] != '0':
		return reply("0TX,Sync/address error")
	case poll == nil, poll[1] == "R" && poll[3] != "":
		return reply("0TX,Unknown cmd error")
	case poll[1] == "r" && command != withWXTCRC("0r"+poll[2]):
		return reply(withWXTCRC("0tX,Use chksum " + withWXTCRC("0r" + poll[2])[len("0r"+poll[2]):]))
	case poll[2] == "":
		return l.wxtMessages(poll[1], "1235")
	}
	return l.wxtMessages(poll[1], poll[2])
}

// wxtMessages returns a message for each of ids. With the letter r, they end in a CRC.
func (l *Line) wxtMessages(letter, ids string) (out []byte) {
	r := l.reading()
	air := fmt.Sprintf("Ta=%.1fC,Ua=%.1fP,Pa=%.1fH", r.Temperature, r.Humidity, r.Pressure)
	fields := map[rune]string{
		'0': fmt.Sprintf("Dm=%03.0fD,Sm=%.1fM,%s,Rc=0.00M,Vs=12.6V", r.WindDirection, r.WindSpeed, air),
		'1': fmt.Sprintf("Dn=%03dD,Dm=%03.0fD,Dx=%03dD,Sn=%.1fM,Sm=%.1fM,Sx=%.1fM",
			(int(r.WindDirection)+348)%360, r.WindDirection, (int(r.WindDirection)+12)%360, 0.7*r.WindSpeed, r.WindSpeed, 1.4*r.WindSpeed),
		'2': air,
		'3': "Rc=0.00M,Rd=0s,Ri=0.0M,Hc=0.0M,Hd=0s,Hi=0.0M",
		'5': fmt.Sprintf("Th=%.1fC,Vh=0.0#,Vs=12.6V,Vr=3.501V", r.Temperature),
	}
	for _, id := range ids {
		message := fmt.Sprintf("0%s%c,%s", letter, id, fields[id])
		if letter == "r" {
			message = withWXTCRC(message)
		}
		out = append(out, l.withFaults(message)...)
	}
	return out
}

func withWXTCRC(text string) string {
	crc := crc16(0, []byte(text))
	return text + string([]byte{0x40 | byte(crc>>12), 0x40 | byte(crc>>6)&0x3f, 0x40 | byte(crc)&0x3f})
}
