package notify

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"stationgate/gateway/config"
	"stationgate/gateway/health"
)

type store map[string][]byte

func (s store) Get(key string) ([]byte, error) { return s[key], nil }

func (s store) Set(changes map[string][]byte) error {
	s[storeKey] = changes[storeKey]
	return nil
}

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

// play shows a notifier the link for a day, a look every 15 s, and returns how often it had news.
func play(down func(since time.Duration) (lasted time.Duration)) (messages int) {
	n := &Notifier{Config: config.Default(), Store: store{}}
	for at := time.Duration(0); at < 24*time.Hour; at += longestLook {
		status := health.Status{Now: noon.Add(at)}
		if lasted := down(at); lasted >= 0 {
			status.Alarms = []health.Alarm{{Source: "sink up", ID: "down", Severity: health.Critical, Since: status.Now.Add(-lasted)}}
		}
		if news := n.track(status); len(news) > 0 {
			messages++
			n.told(news)
		}
	}
	return messages
}

func TestALinkThatFlapsIsToldSeldom(t *testing.T) {
	for name, c := range map[string]struct {
		up, down time.Duration
		want     int
	}{
		"short outages":          {time.Minute, 4 * time.Minute, 0},
		"short returns":          {30 * time.Second, 10 * time.Minute, 1},
		"one outage and its end": {12 * time.Hour, time.Hour, 2},
	} {
		if got := play(func(at time.Duration) time.Duration { return at%(c.up+c.down) - c.up }); got != c.want {
			t.Errorf("%s: %d messages, want %d", name, got, c.want)
		}
	}
}

func TestManyLongAlarmsFitEveryServiceAndStartNoLineOfTheirOwn(t *testing.T) {
	var news []*Event
	for i := range 100 {
		news = append(news, &Event{Alarm: health.Alarm{Source: fmt.Sprint("input ", i), Severity: health.Warning, Since: noon, Problem: "a\nENDED\u2028" + strings.Repeat("雨", 500)}})
	}
	m := newMessage(config.Default(), health.Status{Now: noon}, news)
	if len(m.Text) > 2048 || !utf8.ValidString(m.Text) || strings.Contains(m.Text, "\nENDED") || !strings.HasSuffix(m.Text, "and 96 more") || len(m.Events) != 100 {
		t.Errorf("%d bytes: %s", len(m.Text), m.Text)
	}
}
