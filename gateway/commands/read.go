package commands

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
)

// DefaultLife is how long a command stays valid when its lifeCycle does not say.
const DefaultLife = 600 * time.Second

const (
	// maxSkew is how far ahead of this PC's clock a sender's may be.
	maxSkew   = time.Minute
	maxHeader = 128
)

// finalError is an error that decides a command's final state.
type finalError struct {
	state string
	error
}

// endAs returns an error that ends a command in the given state.
func endAs(state, format string, args ...any) error {
	return finalError{state, fmt.Errorf(format, args...)}
}

func stateOf(err error, otherwise string) string {
	if v, ok := errors.AsType[finalError](err); ok {
		return v.state
	}
	return otherwise
}

// read turns a message into a record, and says why it must be refused, if it must.
// Whatever the message held, the record's text is bounded and safe to print.
func read(cfg *config.Config, sink string, c plugins.Command) (record, error) {
	header := func(f plugins.Field) string { return lookup(c.Headers, f, cfg.Sinks[sink].RenameHeaders) }
	id := header(plugins.UUID)
	r := record{Entry: Entry{
		UUID:    id,
		Line:    printable(strings.Trim(string(c.Body), " "), plugins.MaxCommand),
		Who:     printable(who(header(plugins.Sender), c.Origin), maxHeader),
		Sink:    sink,
		Station: cfg.Station.ID,
		Input:   printable(header(plugins.Receiver), maxHeader),
		State:   Waiting,
	}}
	if id == "" || id != printable(id, maxHeader) {
		r.UUID = uuid.NewString()
		return r, fmt.Errorf("a command needs a UUID header of 1 to %d printable ASCII characters", maxHeader)
	}
	for _, station := range []string{header(plugins.IIIII), c.Station} {
		if station != "" && !cfg.Station.Serves(station) {
			return r, fmt.Errorf("it is for station %s, and this is %s", printable(station, maxHeader), cfg.Station.ID)
		}
	}
	if station := cmp.Or(c.Station, header(plugins.IIIII)); station != "" {
		r.Station, r.Addressed = station, true
	}
	if _, isInput := cfg.Inputs[r.Input]; !isInput && r.Input == r.Station {
		r.Input = "" // in an envelope Receiver is the addressee, so some senders put the station there
	}
	if err := CheckLine(c.Body); err != nil {
		return r, err
	}
	var sentErr, lifeErr error
	r.Sent, sentErr = sendTime(header(plugins.SendTime), cfg.Envelope.TimeLayout)
	r.Life, lifeErr = lifeCycle(header(plugins.LifeCycle))
	return r, cmp.Or(sentErr, lifeErr)
}

// lookup finds a header under the site's name for it or its own, in any letter case.
func lookup(headers map[string]string, f plugins.Field, renamed map[string]string) string {
	for _, want := range []string{renamed[f.String()], f.String()} {
		if value, ok := headers[want]; ok {
			return strings.TrimSpace(value)
		}
		for name, value := range headers {
			if strings.EqualFold(name, want) {
				return strings.TrimSpace(value)
			}
		}
	}
	return ""
}

// who names the sender: first the user that the transport has verified, then the name that the message claims.
func who(sender, origin string) string {
	if sender != "" && origin != "" && sender != origin {
		return origin + " as " + sender
	}
	return cmp.Or(origin, sender)
}

// CheckLine reports why a body is not one line that a station would consider.
func CheckLine(body []byte) error {
	if len(body) > plugins.MaxCommand {
		return fmt.Errorf("it is longer than %d bytes, which is the limit", plugins.MaxCommand)
	}
	for i, b := range body {
		// Beyond ASCII too: on a line of seven data bits, 0x8A arrives as a line feed.
		if unprintable(rune(b)) {
			return fmt.Errorf("byte %d is 0x%02X: a command is one line of ASCII, with no line break or control character", i+1, b)
		}
	}
	if strings.Trim(string(body), " ") == "" {
		return errors.New("it is empty")
	}
	return nil
}

func unprintable(r rune) bool { return r < ' ' || r > '~' }

// printable escapes text that could act on a terminal, and cuts it to a limit.
func printable(text string, limit int) string {
	if strings.ContainsFunc(text, unprintable) {
		text = strconv.QuoteToASCII(text[:min(len(text), limit)])
	}
	if len(text) > limit {
		return text[:limit-3] + "..."
	}
	return text
}

func sendTime(text, siteLayout string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{envelope.GoLayout(siteLayout), plugins.TimeLayout, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil && t.Year() > 1 && t.Year() < 9999 {
			return t.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("SendTime %s is not a time in UTC, such as 2027-01-01 05:30:00", printable(text, maxHeader))
}

func lifeCycle(text string) (time.Duration, error) {
	if text == "" {
		return DefaultLife, nil
	}
	seconds, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("lifeCycle %s is not a whole number of seconds", printable(text, maxHeader))
	}
	return time.Duration(seconds) * time.Second, nil
}

// life is how long the command is valid, or 0 for ever. No change is valid for ever: 0 is what a
// sender that fills in every header puts there without meaning anything by it.
func (r *record) life(changes bool) time.Duration {
	if changes {
		return cmp.Or(r.Life, DefaultLife)
	}
	return r.Life
}

// waited is the command's age by whichever clock makes it older. The wall clock covers the time in
// transit and with the power off; the gateway's age covers a wall clock that has been set back.
func (r *record) waited(now time.Time, age time.Duration) time.Duration {
	here := age - r.TakenAge
	if r.Sent.IsZero() {
		return here
	}
	return max(now.Sub(r.Sent), max(r.Taken.Sub(r.Sent), 0)+here)
}

// checkAge reports why the command may not run now. One that changes something must be known to be fresh.
func (r *record) checkAge(now time.Time, age time.Duration, changes bool) error {
	clock := now.UTC().Format(plugins.TimeLayout)
	if life, waited := r.life(changes), r.waited(now, age); life > 0 && waited > life {
		return endAs(Expired, "it is %s old and was valid for %s; this PC's clock reads %s UTC", waited.Round(time.Second), life, clock)
	}
	switch {
	case !changes:
	case r.Sent.IsZero():
		return endAs(Refused, "a command that can change the device needs a SendTime header, so that its age is known")
	case r.Sent.Sub(now) > maxSkew:
		return endAs(Refused, "its age is not known: its SendTime, %s UTC, is ahead of this PC's clock, which reads %s UTC",
			r.Sent.Format(plugins.TimeLayout), clock)
	}
	return nil
}
