package health

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"stationgate/gateway/envelope"
	"stationgate/gateway/supervise"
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

// Alarms holds a Reporter for each source of alarms.
type Alarms struct {
	log     *slog.Logger
	mu      sync.Mutex
	sources map[string]*Reporter
}

// NewAlarms returns alarms that are logged to log.
func NewAlarms(log *slog.Logger) *Alarms { return &Alarms{log: log, sources: map[string]*Reporter{}} }

// Of returns the reporter of a source, such as "sink province". It outlasts that source's connections.
func (a *Alarms) Of(source string) *Reporter {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sources[source] == nil {
		a.sources[source] = &Reporter{Log: a.log.With("source", source), source: source, problems: map[string]*problem{}, counters: map[string]int64{}}
	}
	return a.sources[source]
}

// Forget drops a source's alarms, along with any that its stopped plugin may yet raise.
func (a *Alarms) Forget(source string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.sources, source)
}

// list returns the standing alarms, oldest first, as they would be if the conditions were recorded now.
func (a *Alarms) list(conditions []condition) []Alarm {
	list := []Alarm{}
	a.mu.Lock()
	for _, r := range a.sources {
		r.mu.Lock()
		for _, p := range r.problems {
			if p.standing() {
				list = append(list, p.Alarm)
			}
		}
		r.mu.Unlock()
	}
	a.mu.Unlock()
	for _, c := range conditions {
		i := slices.IndexFunc(list, func(a Alarm) bool { return a.Source == c.Source && a.ID == c.ID })
		if i >= 0 && (c.holds || !c.notice) {
			c.Since, list = list[i].Since, slices.Delete(list, i, i+1)
		}
		if c.holds {
			list = append(list, c.Alarm)
		}
	}
	slices.SortFunc(list, func(a, b Alarm) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Source, b.Source), cmp.Compare(a.ID, b.ID))
	})
	return list
}

// record raises or clears the alarm of a condition, which gets it logged.
func (a *Alarms) record(c condition) {
	if c.holds {
		a.Of(c.Source).raise(c.Alarm, c.notice)
	} else if !c.notice {
		a.Of(c.Source).Clear(c.ID)
	}
}

// Reporter holds the alarms and counters of one source.
type Reporter struct {
	Log    *slog.Logger
	source string

	mu       sync.Mutex
	problems map[string]*problem // ended ones too, since they keep their limit on logging
	counters map[string]int64
}

type problem struct {
	Alarm
	raised bool
	until  time.Time // when a notice ends by itself
	logged time.Time // when it was last logged; zero if it has not been since it was raised
	starts *rate.Limiter
}

func (p *problem) standing() bool {
	return p.raised && (p.until.IsZero() || time.Now().Before(p.until))
}

// Alarm raises an alarm under which data still flows.
func (r *Reporter) Alarm(id, text, advice string) {
	r.raise(Alarm{ID: id, Problem: text, Advice: advice}, false)
}

// Critical raises an alarm under which data stands still.
func (r *Reporter) Critical(id, text, advice string) {
	r.raise(Alarm{ID: id, Problem: text, Advice: advice, Critical: true}, false)
}

// Failures returns a function that raises the alarm for each error that it is given.
func (r *Reporter) Failures(id, advice string) func(error) {
	return func(err error) { r.Alarm(id, err.Error(), advice) }
}

// Set raises or clears an alarm.
func (r *Reporter) Set(raised bool, id, text, advice string) {
	if raised {
		r.Alarm(id, text, advice)
	} else {
		r.Clear(id)
	}
}

func (r *Reporter) raise(a Alarm, notice bool) {
	r.mu.Lock()
	p, now := r.problems[a.ID], time.Now()
	if p == nil {
		if len(r.problems) >= maxNames {
			maps.DeleteFunc(r.problems, func(_ string, p *problem) bool { return !p.standing() })
		}
		// The gateway's own word that a plugin is down is never crowded out.
		if len(r.problems) >= maxNames && a.ID != "down" {
			r.mu.Unlock()
			return
		}
		p = &problem{starts: rate.NewLimiter(rate.Every(flapEvery), flapBurst)}
		r.problems[a.ID] = p
	}
	if !p.standing() {
		p.Since, p.logged = now, time.Time{}
	}
	a.Source, a.Since, a.ID, a.Problem, a.Advice = r.source, p.Since, envelope.Text(a.ID), envelope.Text(a.Problem), envelope.Text(a.Advice)
	if p.Alarm, p.raised, p.until = a, true, (time.Time{}); notice {
		p.until = now.Add(noticeTime)
	}
	message := ""
	switch {
	case p.logged.IsZero() && p.starts.Allow():
		message, p.logged = "problem", now
	case !p.logged.IsZero() && now.Sub(p.logged) >= remindEvery:
		message, p.logged = "problem lasts", now
	}
	r.mu.Unlock()
	if message != "" {
		r.Log.Warn(message, "alarm", a.ID, "problem", a.Problem, "advice", a.Advice, "since", a.Since)
	}
}

// Clear ends an alarm, if it stands.
func (r *Reporter) Clear(id string) {
	r.mu.Lock()
	p := r.problems[id]
	tell := p != nil && p.raised && !p.logged.IsZero()
	var lasted time.Duration
	if p != nil && p.raised {
		p.raised, lasted = false, time.Since(p.Since)
	}
	r.mu.Unlock()
	if tell {
		r.Log.Info("recovered", "alarm", id, "after", lasted.Round(time.Millisecond))
	}
}

// Standing reports whether an alarm is raised.
func (r *Reporter) Standing(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.problems[id] != nil && r.problems[id].standing()
}

// Count adds to a counter. A count of lost bulletins also raises an alarm.
func (r *Reporter) Count(name string, n int) {
	r.mu.Lock()
	if _, known := r.counters[name]; n > 0 && plugins.IsName(name) && (known || len(r.counters) < maxNames) {
		r.counters[name] += int64(n)
	}
	total := r.counters[name]
	r.mu.Unlock()
	if name == plugins.CountLost && n > 0 {
		r.raise(Alarm{
			ID: "lost", Problem: Counted(total, "bulletin") + " lost, having come while the spool could take no more",
			Advice: "mend what the spool's alarm names; a device with a dialect is asked for them again",
		}, true)
	}
}

// Counters returns a copy of the counters.
func (r *Reporter) Counters() map[string]int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counters)
}

// Monitor returns what one connection of a plugin reports to. Its Fail calls fail.
func (r *Reporter) Monitor(fail func(error)) plugins.Monitor { return monitor{r, fail} }

type monitor struct {
	*Reporter
	fail func(error)
}

func (m monitor) Fail(err error) { m.fail(cmp.Or(err, supervise.ErrStopped)) }
