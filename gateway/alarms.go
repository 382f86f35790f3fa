package gateway

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"stationgate/gateway/envelope"
	"stationgate/plugins"
)

// A problem is logged when it starts, once in remindEvery while it lasts, and when it ends. One that
// comes and goes is logged flapBurst times, and then once in flapEvery, so that no fault can fill
// the log's disk.
const (
	remindEvery          = time.Hour
	flapEvery, flapBurst = 30 * time.Minute, 5

	// What is over in an instant, such as a loss, stays in the status for this long.
	noticeTime = 24 * time.Hour
	// A plugin can name alarms and counters freely, but only so many.
	maxNames = 200
)

// alarms is every source's problems and counters.
type alarms struct {
	log     *slog.Logger
	mu      sync.Mutex
	sources map[string]*reporter
}

func newAlarms(log *slog.Logger) *alarms { return &alarms{log: log, sources: map[string]*reporter{}} }

// of returns a source's reporter, which outlasts its connections.
func (a *alarms) of(source string) *reporter {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sources[source] == nil {
		a.sources[source] = a.newReporter(source)
	}
	return a.sources[source]
}

func (a *alarms) newReporter(source string) *reporter {
	return &reporter{log: a.log.With("source", source), source: source, problems: map[string]*problem{}, counters: map[string]int64{}}
}

// forget drops a source's problems, along with any that its stopped plugin may yet raise.
func (a *alarms) forget(source string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.sources, source)
}

// list returns the standing alarms, oldest first.
func (a *alarms) list() []Alarm {
	a.mu.Lock()
	defer a.mu.Unlock()
	list := []Alarm{}
	for _, r := range a.sources {
		r.mu.Lock()
		for _, p := range r.problems {
			if p.standing() {
				list = append(list, p.Alarm)
			}
		}
		r.mu.Unlock()
	}
	slices.SortFunc(list, func(a, b Alarm) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Source, b.Source), cmp.Compare(a.ID, b.ID))
	})
	return list
}

// reporter holds the problems and counters of one source, such as "sink province".
type reporter struct {
	log    *slog.Logger
	source string

	mu       sync.Mutex
	problems map[string]*problem // ended ones too, for their log limit
	counters map[string]int64
}

type problem struct {
	Alarm
	raised bool
	until  time.Time // when a notice ends by itself
	logged time.Time // zero while this spell has not been
	starts *rate.Limiter
}

func (p *problem) standing() bool {
	return p.raised && (p.until.IsZero() || time.Now().Before(p.until))
}

// Alarm implements plugins.Monitor.
func (r *reporter) Alarm(id, text, advice string) { r.raise(id, text, advice, time.Time{}) }

func (r *reporter) notice(id, text, advice string) {
	r.raise(id, text, advice, time.Now().Add(noticeTime))
}

// set raises or clears an alarm.
func (r *reporter) set(raised bool, id, text, advice string) {
	if raised {
		r.Alarm(id, text, advice)
	} else {
		r.Clear(id)
	}
}

func (r *reporter) raise(id, text, advice string, until time.Time) {
	r.mu.Lock()
	p, now := r.problems[id], time.Now()
	if p == nil {
		if len(r.problems) >= maxNames {
			maps.DeleteFunc(r.problems, func(_ string, p *problem) bool { return !p.standing() })
		}
		// The gateway's own word that a plugin is down is never crowded out.
		if len(r.problems) >= maxNames && id != "down" {
			r.mu.Unlock()
			return
		}
		p = &problem{Alarm: Alarm{Source: r.source, ID: envelope.Text(id)}, starts: rate.NewLimiter(rate.Every(flapEvery), flapBurst)}
		r.problems[id] = p
	}
	if !p.standing() {
		p.Since, p.logged = now, time.Time{}
	}
	p.raised, p.until, p.Problem, p.Advice = true, until, envelope.Text(text), envelope.Text(advice)
	message := ""
	switch {
	case p.logged.IsZero() && p.starts.Allow():
		message, p.logged = "problem", now
	case !p.logged.IsZero() && now.Sub(p.logged) >= remindEvery:
		message, p.logged = "problem lasts", now
	}
	alarm := p.Alarm
	r.mu.Unlock()
	if message != "" {
		r.log.Warn(message, "alarm", alarm.ID, "problem", alarm.Problem, "advice", alarm.Advice, "since", alarm.Since)
	}
}

// Clear implements plugins.Monitor.
func (r *reporter) Clear(id string) {
	r.mu.Lock()
	p := r.problems[id]
	tell := p != nil && p.raised && !p.logged.IsZero()
	var lasted time.Duration
	if p != nil && p.raised {
		p.raised, lasted = false, time.Since(p.Since)
	}
	r.mu.Unlock()
	if tell {
		r.log.Info("recovered", "alarm", id, "after", lasted.Round(time.Millisecond))
	}
}

func (r *reporter) standing(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.problems[id] != nil && r.problems[id].standing()
}

// Count implements plugins.Monitor.
func (r *reporter) Count(name string, n int) {
	r.mu.Lock()
	if _, known := r.counters[name]; n > 0 && plugins.IsName(name) && (known || len(r.counters) < maxNames) {
		r.counters[name] += int64(n)
	}
	total := r.counters[name]
	r.mu.Unlock()
	if name == plugins.CountLost && n > 0 {
		r.notice("lost", counted(total, "bulletin")+" lost, having come while the spool could take no more",
			"mend what the spool's alarm names; a device with a dialect is asked for them again")
	}
}

func (r *reporter) counts() map[string]int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counters)
}

// monitor is what one connection of a plugin reports to.
type monitor struct {
	*reporter
	fail func(error)
}

// Fail implements plugins.Monitor.
func (m monitor) Fail(err error) { m.fail(cmp.Or(err, errStopped)) }
