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
	s, err := parseRange(args, x.host.Config().Kinds)
	if err != nil {
		return nil, endAs(Refused, "%w; write it as: %s 2027-01-01T05:00 2027-01-01T06:00 surface-*", err, name)
	}
	if name == "@backfill" && r.Input != "" {
		if _, err := x.choose(x.host.Config(), r.Input); err != nil {
			return nil, err
		}
	}
	if err := x.mark(ctx, r, false); err != nil {
		return nil, err
	}
	if name == "@resend" {
		n, err := x.host.Resend(ctx, s.from, s.to, s.kinds, r.Sink)
		return count("bulletins queued again", n, err)
	}
	n, err := x.host.Backfill(r.Input, s.from, s.to, s.kinds)
	return count("slots to be fetched", n, err)
}

func count(what string, n int, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "%s: %d", what, n), nil
}

// timeRange is a range of observation times, with both ends, and the kinds within it. None means all.
type timeRange struct {
	from, to time.Time
	kinds    []string
}

func parseRange(args []string, known map[string]config.Kind) (s timeRange, err error) {
	from, args, fromErr := cutTime(args)
	to, args, toErr := cutTime(args)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return s, err
	}
	// A range that ends with a day covers all of that day. One that ends with a minute ends as that begins.
	if s = (timeRange{from.First.UTC(), to.First.UTC(), args}); to.Last.Sub(to.First) > time.Minute {
		s.to = to.Last.UTC().Truncate(time.Second)
	}
	if s.to.Before(s.from) {
		return s, errors.New("the range ends before it starts")
	}
	kinds := slices.Sorted(maps.Keys(known))
	for _, pattern := range s.kinds {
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
