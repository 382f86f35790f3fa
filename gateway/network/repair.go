package network

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"stationgate/plugins"
)

const (
	// At most so many commands go in a second, and so many to a station after each of its reports.
	commandRate, commandsPerReport = 5, 8
	commandTime                    = 30 * time.Second
	// A range is asked for so often. The pause after the first time is three of the station's reports, and then triples.
	maxTries = 5
	// One command covers the ranges that are less than an hour apart, and at most a day.
	joinSeconds, longestRequest = 60 * 60, daySeconds
	maxRequests                 = 256
	// A report can overtake the bulletins that it tells of, so they are given half its interval, and at most this long.
	longestGrace = time.Minute
)

// requests is what a station has been asked for, and has not given yet.
type requests struct {
	List []*request
	// Nothing before this time is asked for, since List had no room to remember it.
	GivenUpTo int64 `json:",omitempty"`
}

// request is a range of one kind, in Unix seconds.
type request struct {
	Kind    string
	Seconds span
	Tries   int
	Next    int64 // when it may be asked for again
}

// examineSoon has Repair look at a station, of which a report has just told. It needs mu.
func (l *Ledger) examineSoon(st *station, every int64) {
	if _, waits := l.toExamine[st.id]; !waits && l.inputs[st.Input].Command != nil {
		l.toExamine[st.id] = time.Now().Add(min(time.Duration(every)*time.Second/2, longestGrace))
	}
}

// Repair asks for what was lost on the way, until ctx ends. It acts only after a station's report, so no try
// is spent on a station that is cut off. It calls outcome after each station that it has tried to ask.
func (l *Ledger) Repair(ctx context.Context, log *slog.Logger, outcome func(input string, err error)) {
	limit := rate.NewLimiter(commandRate, commandRate)
	for plugins.Sleep(ctx, lookEvery) {
		l.mu.Lock()
		var due []string
		maps.DeleteFunc(l.toExamine, func(id string, at time.Time) bool {
			if time.Now().Before(at) {
				return false
			}
			due = append(due, id)
			return true
		})
		l.mu.Unlock()
		for _, id := range due {
			if r := l.findLost(id); r != nil && ctx.Err() == nil {
				if sent, err := l.ask(ctx, r, limit, log); ctx.Err() == nil && (sent || err != nil) {
					outcome(r.input, err)
				}
			}
		}
	}
}

// repair is what one station's bulletins have lost on the way.
type repair struct {
	to      Listed
	input   string
	command func(ctx context.Context, to Listed, line string) error
	every   int64            // the seconds between its reports
	lost    map[string]spans // seconds, by kind
}

// findLost returns nil if the station cannot be asked now.
func (l *Ledger) findLost(id string) *repair {
	l.mu.RLock()
	defer l.mu.RUnlock()
	st := l.stations[id]
	if st == nil || l.inputs[st.Input].Command == nil || l.gatewayOf(st).Report == nil {
		return nil
	}
	if in := l.listeners[st.Input]; in == nil || in.isAway() {
		return nil
	}
	r := &repair{to: l.describe(id).Listed, input: st.Input, command: l.inputs[st.Input].Command, every: l.gatewayOf(st).Report.Every, lost: map[string]spans{}}
	now := time.Now().Unix()
	l.count(st, span{now - horizon, now + daySeconds}, maxDelay, false, func(s *series) bool { return s.Reported }, func(s *series, t *tally) {
		if seconds := t.seconds(t.missingFor(Lost)); len(seconds) > 0 {
			r.lost[s.Kind] = union(r.lost[s.Kind], seconds)
		}
	})
	return r
}

// ask sends the commands that are due, and stores that it has.
func (l *Ledger) ask(ctx context.Context, r *repair, limit *rate.Limiter, log *slog.Logger) (sent bool, err error) {
	var asked requests
	key, now := repairPrefix+r.to.ID, time.Now().Unix()
	stored := l.get(key)
	_ = json.Unmarshal(stored, &asked) // Without it, the tries start again.
	asked.update(r.lost)
	count := 0
	for _, req := range asked.List {
		if req.Tries >= maxTries || now < req.Next || count == commandsPerReport {
			continue
		}
		const layout = "2006-01-02T15:04:05"
		line := fmt.Sprintf("@resend %s %s %s", time.Unix(req.Seconds.From, 0).UTC().Format(layout), time.Unix(req.Seconds.To-1, 0).UTC().Format(layout), req.Kind)
		if err = r.send(ctx, line, limit); err != nil {
			err = fmt.Errorf("station %s: %w", r.to.ID, err)
			break
		}
		req.Tries, count = req.Tries+1, count+1
		pause := r.every
		for range req.Tries {
			pause *= 3
		}
		req.Next = now + pause
		log.Info("asked for bulletins that were lost on the way", "station", r.to.ID, "command", line, "try", req.Tries, "of", maxTries)
	}
	asked.List = slices.DeleteFunc(asked.List, func(req *request) bool { return req.Tries == 0 })
	for ; len(asked.List) > maxRequests; asked.List = asked.List[1:] {
		asked.GivenUpTo = max(asked.GivenUpTo, asked.List[0].Seconds.To)
	}
	var value []byte
	if len(asked.List) > 0 || asked.GivenUpTo > now-horizon {
		value = encodeJSON(asked)
	}
	if !slices.Equal(value, stored) {
		_ = l.store.Set(map[string][]byte{key: value}) // A spool that cannot be written has its own alarm, and takes no report.
	}
	return count > 0, err
}

func (r *repair) send(ctx context.Context, line string, limit *rate.Limiter) error {
	ctx, cancel := context.WithTimeout(ctx, commandTime)
	defer cancel()
	if err := limit.Wait(ctx); err != nil {
		return err
	}
	return r.command(ctx, r.to, line)
}

// update narrows each request to what is still lost, and adds requests for what none covers.
func (asked *requests) update(lost map[string]spans) {
	asked.List = slices.DeleteFunc(asked.List, func(req *request) bool {
		left := lost[req.Kind].within(req.Seconds)
		if len(left) > 0 {
			req.Seconds = span{left[0].From, left[len(left)-1].To}
			lost[req.Kind] = lost[req.Kind].minus(left)
		}
		return len(left) == 0
	})
	for _, kind := range slices.Sorted(maps.Keys(lost)) {
		var last *request
		for _, one := range lost[kind].minus(spans{{0, asked.GivenUpTo}}) {
			for one.From < one.To {
				if last == nil || one.From-last.Seconds.To >= joinSeconds || one.From-last.Seconds.From >= longestRequest {
					last = &request{Kind: kind, Seconds: one}
					asked.List = append(asked.List, last)
				}
				last.Seconds.To = min(one.To, last.Seconds.From+longestRequest)
				one.From = last.Seconds.To
			}
		}
	}
}
