// Package notify tells someone when an alarm has stood for a while and when it ends, and fetches a URL
// for as long as all is well. A station behind 4G cannot be scraped, so it has to speak first.
//
// It only reads the status. It keeps what it has told in the spool, so that a restart tells nothing twice.
package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"stationgate/gateway/config"
	"stationgate/gateway/health"
	"stationgate/gateway/supervise"
	"stationgate/plugins"
)

// Source is the source of the notifier's own alarms, which it neither tells nor counts against the verdict.
const Source = "notify"

const (
	// At most burst messages go at once, and then one in every refill. What happens meanwhile is told together.
	burst, refill = 4, 30 * time.Minute
	longestLook   = 15 * time.Second
	longestRetry  = 5 * time.Minute
	storeKey      = "tracked"
)

// Store is the notifier's part of the spool's state.
type Store interface {
	Get(key string) ([]byte, error)
	Set(changes map[string][]byte) error
}

// Notifier notifies under one config.
type Notifier struct {
	Config *config.Config
	Status func() health.Status
	Store  Store
	Alarms *health.Reporter

	tracked []*Event
}

// Event is an alarm that has stood long enough to be told.
type Event struct {
	health.Alarm
	Ended time.Time `json:"ended,omitzero"`
	Told  bool      `json:"told,omitempty"` // that it stands
}

// Run notifies until ctx ends.
func (n *Notifier) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	if n.Config.Notify.AliveURL != "" {
		tasks.Go(func() { n.showAlive(ctx) })
	}
	if n.Config.Notify.URL != "" {
		n.tellAlarms(ctx)
	}
}

// status returns the status without the notifier's own alarms.
func (n *Notifier) status() health.Status {
	status := n.Status()
	status.Alarms = slices.DeleteFunc(status.Alarms, func(a health.Alarm) bool { return a.Source == Source })
	return status
}

func (n *Notifier) showAlive(ctx context.Context) {
	for every := n.Config.Notify.AliveEvery.Std(); ; {
		pause := min(every, longestLook)
		// Some station of a large network is always in trouble, and that is no sign of the receiver's being dead.
		status := n.status()
		status.Alarms = slices.DeleteFunc(status.Alarms, health.Alarm.IsAboutStations)
		if status.Verdict() == health.OK {
			err := fetchAlive(ctx, n.Config.Notify)
			if n.report(ctx, "alive", err); err == nil {
				pause = every
			} else {
				pause = min(every, time.Minute)
			}
		}
		if !plugins.Sleep(ctx, pause) {
			return
		}
	}
}

func (n *Notifier) report(ctx context.Context, id string, err error) {
	if err == nil {
		n.Alarms.Clear(id)
	} else if ctx.Err() == nil {
		n.Alarms.Alarm(id, err.Error(), "it is tried again; `stationgate check --live --notify` sends a test")
	}
}

func (n *Notifier) tellAlarms(ctx context.Context) {
	if stored, err := n.Store.Get(storeKey); err == nil {
		_ = json.Unmarshal(stored, &n.tracked) // at worst, an alarm is told again
	}
	// Messages that are only about a receiver's stations have their own limit, so that they delay none about the receiver.
	own, ofStations := rate.NewLimiter(rate.Every(refill), burst), rate.NewLimiter(rate.Every(refill), burst)
	retry := supervise.Backoff{Limit: longestRetry}
	look := min(max(n.Config.Notify.After.Std()/4, 100*time.Millisecond), longestLook)
	for pause := look; plugins.Sleep(ctx, pause); {
		status := n.status()
		news := n.track(status)
		slices.SortStableFunc(news, func(a, b *Event) int { return health.OwnFirst(a.Alarm, b.Alarm) })
		limit := own
		if len(news) > 0 && news[0].IsAboutStations() {
			limit = ofStations
		}
		if pause = look; len(news) == 0 || limit.Tokens() < 1 {
			continue
		}
		err := post(ctx, n.Config, newMessage(n.Config, status, news))
		if n.report(ctx, "webhook", err); err != nil {
			pause = max(look, retry.Next())
			continue
		}
		limit.Allow()
		retry = supervise.Backoff{Limit: longestRetry}
		n.told(news)
	}
}

func (n *Notifier) told(news []*Event) {
	for _, e := range news {
		e.Told = true
	}
	n.tracked = slices.DeleteFunc(n.tracked, func(e *Event) bool { return !e.Ended.IsZero() && slices.Contains(news, e) })
	n.save()
}

// track follows the alarms of a status, and returns the events that are yet to be told.
func (n *Notifier) track(status health.Status) (news []*Event) {
	settings, count := n.Config.Notify, len(n.tracked)
	for _, a := range status.Alarms {
		i := slices.IndexFunc(n.tracked, func(e *Event) bool { return e.Source == a.Source && e.ID == a.ID })
		switch {
		case i >= 0:
			a.Since = n.tracked[i].Since // it has come back before its end was told, so it is one spell
			if a.Grown.After(n.tracked[i].Grown) {
				n.tracked[i].Told = false // Another station has joined it.
			} else {
				a.Grown = n.tracked[i].Grown
			}
			n.tracked[i].Alarm, n.tracked[i].Ended = a, time.Time{}
		case status.Now.Sub(a.Since).Abs() >= settings.After.Std() && (a.Severity == health.Critical || settings.Severity == health.Warning):
			n.tracked = append(n.tracked, &Event{Alarm: a})
		}
	}
	if len(n.tracked) > count {
		n.save()
	}
	for _, e := range n.tracked {
		stands := slices.ContainsFunc(status.Alarms, func(a health.Alarm) bool { return a.Source == e.Source && a.ID == e.ID })
		if !stands && !slices.Contains(status.Unknown, e.Source) {
			e.Ended = cmp.Or(e.Ended, status.Now)
		}
		// An end is told only once it has lasted, since a link that flaps would otherwise be told each time.
		if stands && !e.Told || !e.Ended.IsZero() && status.Now.Sub(e.Ended).Abs() >= min(settings.After.Std(), time.Minute) {
			news = append(news, e)
		}
	}
	return news
}

func (n *Notifier) save() {
	stored, _ := json.Marshal(n.tracked)                 // plain data, which always encodes
	_ = n.Store.Set(map[string][]byte{storeKey: stored}) // a spool that cannot be written has its own alarm
}

// Test sends a test message and fetches the alive URL, whichever the config has. Its errors start with their keys.
func Test(ctx context.Context, cfg *config.Config) (notes []string, err error) {
	if cfg.Notify.URL == "" && cfg.Notify.AliveURL == "" {
		return nil, errors.New("url: the config has no [notify] to test")
	}
	if cfg.Notify.URL != "" {
		m := Message{Station: cfg.Station.ID, Province: cfg.Station.Province, Verdict: "test", Events: []Event{}}
		m.Text = m.title() + "\nThis is a test. Alarms will come here."
		if err := post(ctx, cfg, m); err != nil {
			return nil, fmt.Errorf("url: %w", err)
		}
		notes = append(notes, "a test message was sent")
	}
	if cfg.Notify.AliveURL != "" {
		if err := fetchAlive(ctx, cfg.Notify); err != nil {
			return notes, fmt.Errorf("alive_url: %w", err)
		}
		notes = append(notes, "alive_url was fetched")
	}
	return notes, nil
}
