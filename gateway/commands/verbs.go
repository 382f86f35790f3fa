package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/period"
	"stationgate/plugins"
)

// verb runs a command that is for the gateway itself.
func (x *Executor) verb(ctx context.Context, r *record) ([]byte, error) {
	if err := r.checkAge(time.Now(), x.host.Age(), false); err != nil {
		return nil, err
	}
	words := strings.FieldsFunc(r.Line, func(c rune) bool { return c == ' ' || c == ',' })
	name, args := strings.ToLower(words[0]), words[1:]
	switch {
	// These two have no effect, so they are not marked as running, and run again after a crash.
	case name == "@ping" && len(args) == 0:
		return []byte("pong"), nil
	case name == "@status" && len(args) == 0:
		return x.host.StatusJSON()
	case name != "@resend" && name != "@backfill":
		return nil, endAs(Refused, "the gateway's verbs are @ping, @status, @sync-clock, @resend FROM TO [KIND...] and @backfill FROM TO [KIND...]")
	}
	cfg := x.host.Config()
	s, err := parseRange(args, cfg.Kinds)
	if err != nil {
		return nil, endAs(Refused, "%w; write it as: %s 2027-01-01T05:00 2027-01-01T06:00 surface-*", err, name)
	}
	s.HasStation = func(station string) bool { return r.concerns(cfg, station) }
	if name == "@backfill" && r.Input != "" {
		if _, err := x.choose(cfg, r, r.Input); err != nil {
			return nil, err
		}
	}
	if err := x.mark(ctx, r, false); err != nil {
		return nil, err
	}
	if name == "@backfill" {
		return x.backfill(ctx, s, r.Input)
	}
	found, queued, err := x.host.Resend(ctx, s, r.Sink)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "bulletins queued again: %d; found: %d", queued, found), nil
}

// The answer to @backfill waits for the device, but only while slots keep coming, since other commands wait behind it.
const backfillIdle, backfillWait = 10 * time.Second, 45 * time.Second

// backfill asks for the missing slots of a range, and says how many of them the device has given.
func (x *Executor) backfill(ctx context.Context, s Range, input string) ([]byte, error) {
	live, earlier := x.host.Slots(s, input)
	asked, err := x.host.Backfill(s, input)
	if err != nil {
		return nil, err
	}
	found, start := 0, time.Now()
	for progress := start; found < asked && time.Since(progress) < backfillIdle && time.Since(start) < backfillWait; {
		if !plugins.Sleep(ctx, 250*time.Millisecond) {
			break
		}
		if _, backfilled := x.host.Slots(s, input); backfilled-earlier > found {
			found, progress = min(backfilled-earlier, asked), time.Now()
		}
	}
	reply := fmt.Appendf(nil, "slots to be fetched: %d; found: %d; here already: %d", asked, found, live+earlier)
	if found < asked {
		reply = append(reply, "; it goes on asking for the rest"...)
	}
	return reply, nil
}

// Range is the bulletins that @resend or @backfill is about.
type Range struct {
	From, To   time.Time // of observation, both included
	Kinds      []string  // wildcards; none means all
	HasStation func(station string) bool
}

func parseRange(args []string, known map[string]config.Kind) (s Range, err error) {
	from, args, fromErr := cutTime(args)
	to, args, toErr := cutTime(args)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return s, err
	}
	// A range that ends with a day covers all of that day. One that ends with a minute ends as that begins.
	if s = (Range{From: from.First.UTC(), To: to.First.UTC(), Kinds: args}); to.Last.Sub(to.First) > time.Minute {
		s.To = to.Last.UTC().Truncate(time.Second)
	}
	if s.To.Before(s.From) {
		return s, errors.New("the range ends before it starts")
	}
	kinds := slices.Sorted(maps.Keys(known))
	for _, pattern := range s.Kinds {
		matches := func(kind string) bool {
			ok, _ := path.Match(pattern, kind) // a malformed pattern matches nothing
			return ok
		}
		if !slices.ContainsFunc(kinds, matches) {
			return s, fmt.Errorf("%s matches none of the kinds %s", pattern, strings.Join(kinds, ", "))
		}
	}
	return s, nil
}

// cutTime reads the time at the start of args. Its date and its time of day may be two of them.
func cutTime(args []string) (p period.Period, rest []string, err error) {
	if len(args) == 0 {
		return p, nil, errors.New("it needs a first and a last time, in UTC")
	}
	text, rest := args[0], args[1:]
	if len(rest) > 0 && strings.IndexByte(rest[0], ':') == len("15") {
		text, rest = text+"T"+rest[0], rest[1:]
	}
	if p, err = period.ParseDate(text); err != nil {
		return p, nil, fmt.Errorf("%s is not a time", text)
	}
	return p, rest, nil
}
