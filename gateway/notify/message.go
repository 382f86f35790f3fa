package notify

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"stationgate/gateway/config"
	"stationgate/gateway/health"
)

const (
	// WeCom takes 2,048 bytes, the least of all the services.
	longestText = 2000
	longestLine = 400
)

// Message is one notification. It is also the body of the form "json".
type Message struct {
	Station  string  `json:"station"`
	Province string  `json:"province"`
	Verdict  string  `json:"verdict"`
	Text     string  `json:"text"`
	Events   []Event `json:"alarms"`
}

func (m Message) title() string {
	return fmt.Sprintf("Stationgate %s: %s", cmp.Or(strings.TrimSpace(m.Province+" "+m.Station), "receiver"), strings.ToUpper(m.Verdict))
}

func newMessage(cfg *config.Config, status health.Status, news []*Event) Message {
	m := Message{Station: cfg.Station.ID, Province: cfg.Station.Province, Verdict: status.Verdict()}
	_, scrub := cfg.Redacted()
	m.Text = m.title()
	left := 0
	for _, e := range news {
		event := Event{Alarm: e.Alarm, Ended: e.Ended}
		event.ID, event.Problem, event.Advice = scrub.Replace(e.ID), scrub.Replace(e.Problem), scrub.Replace(e.Advice)
		m.Events = append(m.Events, event)
		if line := "\n" + event.line(status.Now); len(m.Text)+len(line) <= longestText-len("\nand 1000 more") {
			m.Text += line
		} else {
			left++
		}
	}
	if left > 0 {
		m.Text += fmt.Sprintf("\nand %d more", left)
	}
	return m
}

// line is the event on one line. An alarm can quote a device or a file's name, so its text must not be
// able to start a line of its own, or mention someone: WeCom and Slack take <@name> for that.
func (e Event) line(now time.Time) string {
	text := fmt.Sprintf("%s for %s: %s: %s", strings.ToUpper(e.Severity), length(now.Sub(e.Since)), e.Source, e.Problem)
	if !e.Ended.IsZero() {
		text = fmt.Sprintf("ENDED at %s UTC, after %s: %s: %s", e.Ended.UTC().Format("01-02 15:04"), length(e.Ended.Sub(e.Since)), e.Source, e.Problem)
	} else if e.Advice != "" {
		text += ". To do: " + e.Advice
	}
	text = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, strings.ReplaceAll(text, "<@", "< @"))
	if len(text) > longestLine {
		text = strings.ToValidUTF8(text[:longestLine], "") + "…"
	}
	return text
}

func length(d time.Duration) string {
	if d < time.Minute {
		return d.Round(time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}
