package health

import (
	"cmp"
	"log/slog"
	"maps"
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

	// An alarm that is raised again this soon after a restart keeps the age that it had before.
	inheritTime = 10 * time.Minute
	// A plugin can name alarms and counters freely, but only so many.
	maxNames = 200
)

// Reporter holds the alarms and counters of one source.
type Reporter struct {
	Log    *slog.Logger
	source string
	alarms *Alarms

	mu        sync.Mutex
	problems  map[string]*problem // ended ones too, since they keep their limit on logging
	inherited map[string]Alarm    // from before a restart, and neither raised again nor cleared since
	counters  map[string]int64
	peak      int64
	state
}

type state struct {
	started time.Time
	rhythm  Rhythm
	holds   holds
	gave    bool // its input has given a new bulletin since it started
	settled bool // its inherited alarms no longer stand, and only lend their ages
}

type problem struct {
	Alarm
	raised bool
	latest time.Time // when it was last raised
	logged time.Time // when it was last logged; zero if it has not been since it was raised
	starts *rate.Limiter
}

func (r *Reporter) snapshot() state {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

func (r *Reporter) list(counts func(inherited Alarm) bool) (list []Alarm) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.problems {
		if p.raised {
			list = append(list, p.Alarm)
		}
	}
	for _, a := range r.inherited {
		if !r.settled && counts(a) {
			list = append(list, a)
		}
	}
	return list
}

func (r *Reporter) inherit(a Alarm) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.problems[a.ID] == nil {
		r.inherited[a.ID] = a
	}
}

// settle ends the inherited alarms, and after inheritTime forgets their ages too.
func (r *Reporter) settle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.settled = true; time.Since(r.started) > inheritTime {
		clear(r.inherited)
	}
}

// expire ends an alarm, raised or inherited, that has not been raised again for so long.
func (r *Reporter) expire(id string, after time.Duration) {
	r.mu.Lock()
	latest := r.started
	if p := r.problems[id]; p != nil {
		latest = p.latest
	}
	r.mu.Unlock()
	if time.Since(latest) > after {
		r.Clear(id)
	}
}

// Knows reports whether an alarm is raised or inherited.
func (r *Reporter) Knows(id string) bool { return !r.dated(Alarm{ID: id}).Since.IsZero() }

// dated returns the alarm with the time at which it began, if it is raised or inherited.
func (r *Reporter) dated(a Alarm) Alarm {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.problems[a.ID]; p != nil && p.raised {
		a.Since = p.Since
	} else if before, ok := r.inherited[a.ID]; ok {
		a.Since = before.Since
	}
	return a
}

// Alarm raises an alarm under which data still flows.
func (r *Reporter) Alarm(id, text, advice string) {
	r.raise(Alarm{ID: id, Problem: text, Advice: advice, Severity: Warning, Since: time.Now()})
}

// Critical raises an alarm under which data stands still.
func (r *Reporter) Critical(id, text, advice string) {
	r.raise(Alarm{ID: id, Problem: text, Advice: advice, Severity: Critical, Since: time.Now()})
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

func (r *Reporter) raise(a Alarm) {
	r.mu.Lock()
	p, now := r.problems[a.ID], time.Now()
	if p == nil {
		if len(r.problems) >= maxNames {
			maps.DeleteFunc(r.problems, func(_ string, p *problem) bool { return !p.raised })
		}
		// The gateway's own word that a plugin is down is never crowded out.
		if len(r.problems) >= maxNames && a.ID != "down" {
			r.mu.Unlock()
			return
		}
		p = &problem{starts: rate.NewLimiter(rate.Every(flapEvery), flapBurst)}
		r.problems[a.ID] = p
	}
	if before, ok := r.inherited[a.ID]; ok {
		a.Since = before.Since
		delete(r.inherited, a.ID)
	}
	if p.raised {
		a.Since = p.Since
	} else {
		p.logged = time.Time{}
		r.alarms.signal()
	}
	a.Source, a.ID, a.Problem, a.Advice = r.source, envelope.Text(a.ID), envelope.Text(a.Problem), envelope.Text(a.Advice)
	p.Alarm, p.raised, p.latest = a, true, now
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
		r.alarms.signal()
	} else if _, inherited := r.inherited[id]; inherited {
		delete(r.inherited, id)
		r.alarms.signal()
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
	return r.problems[id] != nil && r.problems[id].raised
}

// Count adds to a counter. A count of lost bulletins also raises an alarm, until an operator acknowledges it.
func (r *Reporter) Count(name string, n int) {
	r.mu.Lock()
	if _, known := r.counters[name]; n > 0 && plugins.IsName(name) && (known || len(r.counters) < maxNames) {
		r.counters[name] += int64(n)
	}
	r.mu.Unlock()
	if name == plugins.CountWire && n > 0 {
		r.alarms.addTraffic(r.source, int64(n))
	}
	if a := r.alarms; name == plugins.CountLost && n > 0 {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.losses.Lost == nil {
			a.losses.Lost = map[string]int64{}
		}
		a.losses.Lost[r.source] += int64(n)
		a.signal()
	}
}

// Backlog notes how many bulletins a sink is owed, so that the history has the peaks between its samples.
func (r *Reporter) Backlog(n int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.peak = max(r.peak, n)
}

func (r *Reporter) takePeak() (peak int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	peak, r.peak = r.peak, 0
	return peak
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
