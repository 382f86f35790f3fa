package serial

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"stationgate/plugins"
)

// dialect is how one family of devices is spoken to. In its requests, {device} is one of devices.
type dialect struct {
	newest, history, setClock string

	devices      []string       // to poll
	device       *regexp.Regexp // what may stand for {device}
	deviceAdvice string
	addressed    bool
	terminal     bool // {device} is a command word, and says the interval too
}

// hourlyWords gives a terminal's hourly command for each of its minute commands.
var hourlyWords = map[string]string{"DMGD": "DHGD", "DMRD": "DHRD"}

const downRange = "{from_date},{from_time},{to_date},{to_time}{,frame}"

func (c *Config) dialect() dialect {
	var d dialect
	switch strings.ToLower(c.Dialect) {
	case "addressed":
		d = dialect{
			newest: "READDATA,{device}{,frame}", history: "DOWN,{device}," + downRange, setClock: "DATETIME,{device},{date},{time}",
			device: regexp.MustCompile(`^[A-Z0-9]{2,16},[A-Z0-9]{1,8}$`), addressed: true,
			deviceAdvice: `list each device's type and number, such as devices = ["YTMP,000", "YHMS,000"]`,
		}
	case "terminal":
		d = dialect{
			newest: "{device}", history: "{device} {from_date} {from_minute} {to_date} {to_minute}", setClock: "DATETIME {date} {time}",
			devices: []string{"DMGD"}, device: regexp.MustCompile(`^D[MH][GR]D$`), terminal: true,
			deviceAdvice: `list the minute commands, such as devices = ["DMGD", "DMRD"]`,
		}
	default:
		d = dialect{
			newest: "READDATA{,frame}", history: "DOWN," + downRange, setClock: "DATETIME,{date},{time}",
			devices: []string{""}, device: regexp.MustCompile(`^$`),
			deviceAdvice: `it has one device and no addresses: remove devices, or set dialect = "addressed"`,
		}
	}
	if len(c.Devices) > 0 {
		d.devices = nil
	}
	for _, device := range c.Devices {
		if device = strings.ToUpper(strings.ReplaceAll(device, " ", "")); !slices.Contains(d.devices, device) {
			d.devices = append(d.devices, device)
		}
	}
	d.history = cmp.Or(c.HistoryRequest, d.history)
	return d
}

// frameID returns the argument that picks the frames of an interval. The minute needs none.
func frameID(interval time.Duration) string {
	switch {
	case interval <= time.Minute:
		return ""
	case interval < time.Hour:
		return fmt.Sprintf(",%03d", interval/time.Minute)
	}
	return fmt.Sprintf(",1%02d", 59+interval/time.Hour)
}

// newestRequest asks for a device's newest minute or hourly frame.
func (d dialect) newestRequest(device string, interval time.Duration) string {
	if d.terminal && interval == time.Hour {
		device = cmp.Or(hourlyWords[device], device)
	}
	return strings.NewReplacer("{device}", device, "{,frame}", frameID(interval)).Replace(d.newest)
}

// historyRequest asks for a range of slots. from and to must be in the device's zone.
func (d dialect) historyRequest(device string, interval time.Duration, from, to time.Time) string {
	return strings.NewReplacer(
		"{device}", device, "{,frame}", frameID(interval), "{count}", strconv.Itoa(int(to.Sub(from)/interval)+1),
		"{from_date}", from.Format(time.DateOnly), "{from_time}", from.Format(time.TimeOnly), "{from_minute}", from.Format("15:04"),
		"{to_date}", to.Format(time.DateOnly), "{to_time}", to.Format(time.TimeOnly), "{to_minute}", to.Format("15:04"),
	).Replace(d.history)
}

func (d dialect) clockRequest(device string, now time.Time) string {
	return strings.NewReplacer("{device}", device, "{date}", now.Format(time.DateOnly), "{time}", now.Format(time.TimeOnly)).Replace(d.setClock)
}

func isOneLine(s string) bool { return s != "" && !strings.ContainsFunc(s, unicode.IsControl) }

// request is a line to write, and what will answer it.
type request struct {
	line       string
	address    string // in the addressed dialect, the reply starts with this
	mute       bool   // the device says nothing if it succeeds
	untilPause bool   // only a pause shows that the answer is over
	byOperator bool   // an operator wrote it, so its range may be anything
	frames     bool   // it is answered by frames; the fields below say which
	device     string // empty for any device
	hourly     bool   // their interval is an hour or longer

	from, to time.Time // of history; zero asks for the newest frame
}

var timestamp = regexp.MustCompile(`(\d{4}-\d\d-\d\d)[, ]+(\d\d:\d\d)`)

// parse works out what will answer a line, whether the gateway or an operator wrote it.
func (d dialect) parse(line string, zone *time.Location) request {
	r := request{line: line}
	words := strings.FieldsFunc(strings.ToUpper(line), func(r rune) bool { return r == ',' || r == ' ' })
	if len(words) == 0 {
		return r
	}
	verb, args := words[0], words[1:]
	if d.addressed && len(args) >= 2 {
		r.address, args = args[0]+","+args[1], args[2:]
	}
	switch verb {
	case "RESET", "RESTART":
		r.mute = true
	case "READDATA", "DOWN":
		r.frames, r.device = true, r.address
		if len(args) > 0 {
			id, _ := strconv.Atoi(args[len(args)-1])
			r.hourly = id%100 >= 60
		}
	case "DMGD", "DMRD", "DHGD", "DHRD":
		r.frames, r.device, r.hourly = true, verb, verb[1] == 'H'
	}
	if times := timestamp.FindAllStringSubmatch(line, 2); r.frames && len(times) > 0 {
		at := func(match []string) time.Time {
			t, _ := time.ParseInLocation("2006-01-0215:04", match[1]+match[2], zone) // the device refuses a bad one
			return t
		}
		r.from, r.to = at(times[0]), at(times[len(times)-1])
	}
	return r
}

func (r *request) history() bool { return !r.from.IsZero() }

// answeredBy reports whether b is a frame that the request asked for. A damaged frame may lack its
// device or its time, and then counts as the answer to a request for the newest.
func (r *request) answeredBy(b *plugins.Bulletin) bool {
	switch {
	case !r.frames, r.device != "" && b.Device != "" && !strings.EqualFold(b.Device, r.device):
		return false
	case r.untilPause && !r.history():
		return true
	case b.Observed.IsZero():
		return !r.history()
	case b.Kind == plugins.Status, b.Interval > 0 && r.hourly != (b.Interval >= time.Hour):
		return false
	}
	return !r.history() || !b.Observed.Before(r.from.Truncate(time.Minute)) && b.Observed.Before(r.to.Add(time.Minute))
}

// canBeReply reports whether a line of text can be the reply, rather than an echo or another device's.
func (r *request) canBeReply(text string) bool {
	if text == strings.TrimSpace(r.line) {
		return false
	}
	words := strings.Split(strings.ToUpper(text), ",")
	bearsAddress := len(words) > 2 && strings.HasPrefix(words[0], "<Y")
	return r.address == "" || !bearsAddress || words[0][1:]+","+words[1] == r.address
}

// classify reads a line of a reply: whether it is the last, and whether the device refuses.
func (r *request) classify(text string) (last, refused bool) {
	value := strings.ToUpper(strings.Trim(strings.ReplaceAll(text, " ", ""), "<>.!"))
	switch strings.TrimPrefix(value, r.address+",") {
	case "F", "BADCOMMAND", "DOWNING":
		return true, true
	}
	// Frames may come with a line of success before or after them.
	return !r.frames && strings.HasSuffix(text, ">"), false
}
