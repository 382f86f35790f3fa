package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"stationgate/gateway/config"
	"stationgate/plugins"
)

const (
	// inputWait lets an input come up, as it must after a restart, before its command fails.
	inputWait = 10 * time.Second
	// A device's time to answer follows the life that the command has left, within these bounds.
	minReplyTime, maxReplyTime = 15 * time.Second, 2 * time.Minute
)

// errNotStarted leaves a command waiting for the next start.
var errNotStarted = errors.New("the gateway is stopping")

// execute gives the reply to a command, and an error unless it is done.
func (x *Executor) execute(ctx context.Context, r *record) ([]byte, error) {
	if r.State == Running || r.TakenAge < x.uncertainUntil {
		return nil, endAs(Unknown, "the gateway stopped while this command was under way; it may or may not have run, and is not run again")
	}
	if strings.HasPrefix(r.Line, "@") && !strings.EqualFold(r.Line, plugins.SyncClock) {
		return x.verb(ctx, r)
	}
	return x.write(ctx, r)
}

// mark records that the command is about to take effect.
func (x *Executor) mark(ctx context.Context, r *record, changes bool) error {
	r.State = Running
	if err := r.checkAge(time.Now(), x.host.Age(), changes); err != nil {
		return err
	}
	if changes && r.Sent.Before(x.awaySince.Truncate(time.Second)) {
		return endAs(Unknown, "it was sent before the gateway began to work without the disk that has its journal, so it may have run already")
	}
	if !x.retryWrite(ctx, func() error { return x.journal.put(*r, nil) }) {
		return errNotStarted
	}
	// Check again, since the write may have waited for hours for room in the spool.
	return r.checkAge(time.Now(), x.host.Age(), changes)
}

func (x *Executor) write(ctx context.Context, r *record) ([]byte, error) {
	device, changes, err := x.awaitDevice(ctx, r)
	if err != nil {
		return nil, err
	}
	if err := x.mark(ctx, r, changes); err != nil {
		return nil, err
	}
	line, replyTime := r.Line, maxReplyTime
	if strings.EqualFold(line, plugins.SyncClock) {
		line = plugins.SyncClock
	}
	if life := r.life(changes); life > 0 {
		replyTime = min(max(life-r.waited(time.Now(), x.host.Age()), minReplyTime), maxReplyTime)
	}
	replyCtx, cancel := context.WithTimeout(ctx, replyTime)
	defer cancel()

	reply, err := device.Command(replyCtx, line)
	if len(reply) > 0 {
		r.Encoding = x.host.Config().EncodingOf(r.Input)
	}
	switch {
	case errors.Is(err, plugins.ErrUnsupported):
		return nil, endAs(Refused, "input %s cannot take it: %w", r.Input, err)
	case err != nil && len(reply) == 0 && ctx.Err() != nil:
		return nil, endAs(Unknown, "the gateway stopped before the device answered; the command is not run again")
	}
	return reply[:min(len(reply), plugins.MaxBulletin)], err
}

// awaitDevice finds the device that the command may be written to, under the config of the moment.
func (x *Executor) awaitDevice(ctx context.Context, r *record) (device plugins.Commander, changes bool, err error) {
	named := r.Input
	for start := time.Now(); ; {
		cfg := x.host.Config()
		if r.Input, err = x.choose(cfg, r, named); err == nil {
			device, changes, err = x.tryDevice(cfg, r, named)
		}
		switch {
		case err == nil:
			return device, changes, nil
		case errors.Is(err, plugins.ErrUnsupported):
			return nil, false, endAs(Refused, "input %s takes no commands", r.Input)
		case stateOf(err, "") != "":
			return nil, false, err
		case time.Since(start) >= inputWait:
			return nil, false, fmt.Errorf("nothing was written: %w", err)
		case !plugins.Sleep(ctx, 20*time.Millisecond):
			return nil, false, errNotStarted
		}
	}
}

// tryDevice returns the chosen input's device, if it is up and may be given the command now.
func (x *Executor) tryDevice(cfg *config.Config, r *record, named string) (device plugins.Commander, changes bool, err error) {
	traits := plugins.InputTraitsOf(cfg.Inputs[r.Input].Plugin)
	if traits.NoCommands != "" {
		return nil, false, plugins.ErrUnsupported
	}
	device, down := x.host.Commander(r.Input)
	// Rules that the settings give can refuse a command even while the input is down.
	if down == nil || traits.Commands != nil {
		rules := cmp.Or(plugins.InputTraitsOf(device).Commands, traits.Commands, &plugins.CommandRules{})
		changes, err = permit(cfg, r, named, rules)
	}
	return device, changes, cmp.Or(err, r.checkAge(time.Now(), x.host.Age(), changes), down)
}

// belongsToAnother reports whether an input has only given the observations of stations that the command is not for.
// An input that has given none is taken for the gateway's own station's, unless the command names it.
func (x *Executor) belongsToAnother(cfg *config.Config, r *record, input string, named bool) bool {
	stations := x.host.StationsOf(input)
	if len(stations) == 0 {
		return !named && !r.concerns(cfg, cfg.Station.ID)
	}
	return !slices.ContainsFunc(stations, func(station string) bool { return r.concerns(cfg, station) })
}

// choose returns the named input or, without a name, the only one of the command's station that takes commands.
func (x *Executor) choose(cfg *config.Config, r *record, named string) (string, error) {
	names := slices.Sorted(maps.Keys(cfg.Inputs))
	if named != "" {
		if !slices.Contains(names, named) {
			return named, endAs(Refused, "there is no input %s; Receiver must be one of: %s", named, strings.Join(names, ", "))
		}
		if x.belongsToAnother(cfg, r, named, true) {
			return named, endAs(Refused, "input %s gives the observations of %s, and none of station %s",
				named, strings.Join(x.host.StationsOf(named), ", "), r.Station)
		}
		return named, nil
	}
	var able []string
	var down error // of an input that might take commands, were it up
	var advice string
	for _, name := range names {
		traits := plugins.InputTraitsOf(cfg.Inputs[name].Plugin)
		_, err := x.host.Commander(name)
		switch {
		case traits.NoCommands != "":
			advice = cmp.Or(advice, "; "+traits.NoCommands)
		case x.belongsToAnother(cfg, r, name, false):
			advice = fmt.Sprintf(" for station %s; if its device has given no observation yet, name the input in Receiver", r.Station)
		case traits.Commands != nil, err == nil:
			able = append(able, name)
		case !errors.Is(err, plugins.ErrUnsupported):
			down = err
		}
	}
	switch {
	case len(able) == 1:
		return able[0], nil
	case len(able) > 1:
		return "", endAs(Refused, "several inputs take commands; name one in Receiver, or with --input: %s", strings.Join(able, ", "))
	case down != nil:
		return "", down
	}
	return "", endAs(Refused, "no input takes commands%s", advice)
}

// permit applies the input's allow list, and reports whether the command can change the device.
func permit(cfg *config.Config, r *record, named string, rules *plugins.CommandRules) (changes bool, err error) {
	if onlyReads(r.Line, rules) {
		return false, nil
	}
	if !allowed(r.Line, cfg.Inputs[r.Input].Allow, rules) {
		return true, endAs(Refused, "it is not a reading command, and %s is not in the allow list of input %s", word(r.Line), r.Input)
	}
	if named == "" && r.Station != cfg.Station.ID {
		return true, endAs(Refused, "input %s may be another station's device; to change station %s, name its input in Receiver", r.Input, r.Station)
	}
	return true, nil
}

// word returns the name of a line's command, in upper case.
func word(line string) string {
	if end := strings.IndexAny(line, ", "); end >= 0 {
		line = line[:end]
	}
	return strings.ToUpper(line)
}

// onlyReads reports whether the rules say that a line cannot change the device.
func onlyReads(line string, rules *plugins.CommandRules) bool {
	return word(line) != word(plugins.SyncClock) && slices.ContainsFunc(rules.Reads, func(form string) bool {
		pattern, err := regexp.Compile("(?i)" + form)
		if err != nil {
			return false
		}
		pattern.Longest()
		return pattern.FindString(line) == line
	})
}

// allowed reports whether a line's command is in an input's allow list.
func allowed(line string, allow []string, rules *plugins.CommandRules) bool {
	return slices.ContainsFunc(allow, func(entry string) bool {
		entry = strings.TrimSpace(entry)
		// Whoever may set the clock to any time may set it to the right one.
		setsClock := strings.EqualFold(entry, rules.SetsClock) && strings.EqualFold(line, plugins.SyncClock)
		return entry != "" && (setsClock || strings.EqualFold(entry, word(line)))
	})
}
