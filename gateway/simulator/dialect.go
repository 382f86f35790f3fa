package simulator

import (
	"slices"
	"strings"
	"time"
)

// device is one instrument on a line.
type device struct {
	address  Address
	settings map[string]string // by the command that reads and changes each
}

func (l *Line) factorySettings(address Address) map[string]string {
	way := "0"
	if l.opts.Push {
		way = "1"
	}
	return map[string]string{
		"SETCOM": "9600,8,N,1", "SETCOMWAY": way, "FTD": "001", "QZ": l.opts.Station.ID, "ST": "01",
		"DI": address.Type, "ID": address.Number, "LAT": "30.36.00", "LONG": "114.03.00",
	}
}

// answer does a command, and returns the reply and how long the device takes over it.
func (s *session) answer(command string) (out []byte, delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d, word, args := s.parse(command)
	if d == nil || s.mute() {
		return nil, 0
	}
	if s.opts.Faults.Interrupt {
		out = s.record(series{d, false}, s.now().Truncate(time.Minute))
	}
	return append(out, s.do(d, word, args)...), s.opts.Faults.ReplyDelay
}

// parse returns no device for a command that is addressed to none on this line.
func (l *Line) parse(command string) (d *device, word string, args []string) {
	fields := strings.Split(command, ",")
	if l.opts.Dialect == Terminal {
		fields = strings.Fields(command)
	}
	word, args = strings.ToUpper(fields[0]), fields[1:]
	if l.opts.Dialect != Addressed {
		return l.devices[0], word, args
	}
	for _, d := range l.devices {
		if len(args) >= 2 && d.address == (Address{args[0], args[1]}) {
			return d, word, args[2:]
		}
	}
	return nil, word, args
}

func (s *session) do(d *device, word string, args []string) []byte {
	terminal := s.opts.Dialect == Terminal
	switch {
	case terminal && slices.Contains([]string{"DMGD", "DMRD", "DHGD", "DHRD"}, word):
		asked := *d
		if asked.address = Collector; word[2] == 'R' {
			asked.address = Radiometer
		}
		return s.read(series{&asked, word[1] == 'H'}, args, len(args) > 0)
	case !terminal && (word == "READDATA" || word == "DOWN"):
		interval := "001"
		if len(args)%2 == 1 {
			interval, args = args[len(args)-1], args[:len(args)-1]
		}
		if interval != "001" && interval != "160" {
			return s.reply(d, "F")
		}
		return s.read(series{d, interval == "160"}, args, word == "DOWN")
	}
	switch word {
	case "DATE", "TIME", "DATETIME":
		return s.reply(d, s.clockCommand(word, args))
	case "AUTOCHECK", "STAT":
		return s.reply(d, s.join(d.settings["QZ"], s.now().Format(time.DateOnly), s.now().Format(time.TimeOnly), "z", "0"))
	case "HELP":
		return s.reply(d, s.join("AUTOCHECK", "DATE", "DATETIME", "QZ", "SETCOM", "SETCOMWAY", "STAT", "TIME"))
	case "RESET", "RESTART":
		s.history = nil
		return nil
	case "RESTORE":
		d.settings = s.factorySettings(d.address)
		return s.reply(d, "T")
	}
	return s.settingCommand(d, word, args)
}

func (s *session) read(of series, args []string, history bool) []byte {
	switch {
	case history && len(args) == 4:
		return s.startHistory(of, args)
	case !history && len(args) == 0:
		return s.newest(of)
	}
	return s.reply(of.device, "F")
}

func (l *Line) settingCommand(d *device, word string, args []string) []byte {
	value, known := d.settings[word]
	switch {
	case !known && l.opts.Dialect == Addressed:
		return l.reply(d, "BADCOMMAND")
	case !known && l.opts.Faults.LowerCase:
		return l.textLine("Bad Command")
	case !known:
		return l.textLine("BAD COMMAND.")
	case len(args) == 0:
		return l.reply(d, l.join(strings.Split(value, ",")...))
	}
	value = strings.Join(args, ",")
	if word == "SETCOMWAY" && value != "0" && value != "1" || word == "QZ" && len(value) != 5 && len(value) != 6 {
		return l.reply(d, "F")
	}
	d.settings[word] = value
	return l.reply(d, "T")
}

func (s *session) clockCommand(word string, args []string) string {
	now := s.now()
	both := []string{now.Format(time.DateOnly), now.Format(time.TimeOnly)}
	part := map[string][]string{"DATE": both[:1], "TIME": both[1:], "DATETIME": both}[word]
	if len(args) == 0 {
		return s.join(part...)
	}
	copy(part, args)
	wanted, err := parseTime(both[0], both[1])
	if err != nil || len(args) != len(part) {
		return "F"
	}
	s.offset += wanted.Sub(now)
	s.minutes.restart(s.clockOffset())
	return "T"
}

func (l *Line) join(values ...string) string {
	if l.opts.Dialect == Terminal {
		return strings.Join(values, " ")
	}
	return strings.Join(values, ",")
}

func (l *Line) reply(d *device, value string) []byte {
	if l.opts.Dialect == Addressed {
		value = d.address.String() + "," + value
	}
	return l.textLine("<" + value + ">")
}

func (l *Line) textLine(text string) []byte { return []byte(text + l.opts.Faults.lineEnd()) }
