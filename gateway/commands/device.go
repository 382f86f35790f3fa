package commands

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
	leastTurn, mostTurn = 15 * time.Second, 2 * time.Minute
)

// errNotStarted leaves a command waiting for the next start.
var errNotStarted = errors.New("the gateway is stopping")

// execute gives the reply to a command, and an error unless it is done.
func (x *Executor) execute(ctx context.Context, r *record) ([]byte, error) {
	if r.State == Running || r.TakenAge < x.doubtedUntil {
		return nil, judge(Unknown, "the gateway stopped while this command was under way; it may or may not have run, and is not run again")
	}
	if strings.HasPrefix(r.Line, "@") && !strings.EqualFold(r.Line, plugins.SyncClock) {
		return x.verb(ctx, r)
	}
	return x.write(ctx, r)
}

// mark records that the command is about to take effect.
func (x *Executor) mark(ctx context.Context, r *record, changes bool) error {
	r.State = Running
	if err := r.timely(time.Now(), x.host.Age(), changes); err != nil {
		return err
	}
	if !x.persist(ctx, func() error { return x.journal.put(*r, nil) }) {
		return errNotStarted
	}
	// The spool may have been full for hours.
	return r.timely(time.Now(), x.host.Age(), changes)
}

func (x *Executor) write(ctx context.Context, r *record) ([]byte, error) {
	device, changes, err := x.awaitDevice(ctx, r)
	if err != nil {
		return nil, err
	}
	if err := x.mark(ctx, r, changes); err != nil {
		return nil, err
	}
	line, turn := r.Line, mostTurn
	if strings.EqualFold(line, plugins.SyncClock) {
		line = plugins.SyncClock
	}
	if life := r.life(changes); life > 0 {
		turn = min(max(life-r.waited(time.Now(), x.host.Age()), leastTurn), mostTurn)
	}
	turnCtx, cancel := context.WithTimeout(ctx, turn)
	defer cancel()

	reply, err := device.Command(turnCtx, line)
	switch {
	case errors.Is(err, plugins.ErrUnsupported):
		return nil, judge(Refused, "input %s cannot take it: %w", r.Input, err)
	case err != nil && len(reply) == 0 && ctx.Err() != nil:
		return nil, judge(Unknown, "the gateway stopped before the device answered; the command is not run again")
	}
	return reply[:min(len(reply), plugins.MaxBulletin)], err
}

// awaitDevice finds the device that the command may be written to, under the config of the moment.
func (x *Executor) awaitDevice(ctx context.Context, r *record) (device plugins.Commander, changes bool, err error) {
	named := r.Input
	for start := time.Now(); ; {
		cfg := x.host.Config()
		if r.Input, err = x.choose(cfg, named); err == nil {
			if changes, err = permit(cfg, r, named); err != nil {
				return nil, false, err
			}
			if err = r.timely(time.Now(), x.host.Age(), changes); err != nil {
				return nil, false, err
			}
			device, err = x.host.Commander(r.Input)
		}
		switch {
		case err == nil:
			return device, changes, nil
		case errors.Is(err, plugins.ErrUnsupported):
			return nil, false, judge(Refused, "input %s takes no commands", r.Input)
		case stateOf(err, "") != "":
			return nil, false, err
		case time.Since(start) >= inputWait:
			return nil, false, fmt.Errorf("nothing was written: %w", err)
		case !pause(ctx, 20*time.Millisecond):
			return nil, false, errNotStarted
		}
	}
}

// choose returns the named input or, without a name, the only one that takes commands.
func (x *Executor) choose(cfg *config.Config, named string) (string, error) {
	names := slices.Sorted(maps.Keys(cfg.Inputs))
	if named != "" {
		if !slices.Contains(names, named) {
			return named, judge(Refused, "there is no input %s; Receiver must be one of: %s", named, strings.Join(names, ", "))
		}
		return named, nil
	}
	var able []string
	var down error // of an input that might take commands, were it up
	for _, name := range names {
		dialect, known := dialectOf(cfg.Inputs[name])
		_, err := x.host.Commander(name)
		switch {
		case dialect != "", !known && err == nil:
			able = append(able, name)
		case !known && !errors.Is(err, plugins.ErrUnsupported):
			down = err
		}
	}
	switch {
	case len(able) == 1:
		return able[0], nil
	case len(able) > 1:
		return "", judge(Refused, "several inputs take commands; name one in Receiver, or with --input: %s", strings.Join(able, ", "))
	case down != nil:
		return "", down
	}
	return "", judge(Refused, "no input takes commands; a serial input does once it has a dialect")
}

// permit applies the input's allow list, and reports whether the command can change the device.
func permit(cfg *config.Config, r *record, named string) (changes bool, err error) {
	input := cfg.Inputs[r.Input]
	if dialect, _ := dialectOf(input); reads(r.Line, dialect) {
		return false, nil
	}
	if !allowed(r.Line, input.Allow) {
		return true, judge(Refused, "it is not a reading command, and %s is not in the allow list of input %s", word(r.Line), r.Input)
	}
	if named == "" && r.Station != cfg.Station.ID {
		return true, judge(Refused, "input %s may be another station's device; to change station %s, name its input in Receiver", r.Input, r.Station)
	}
	return true, nil
}

// dialectOf asks an input's settings how its device is spoken to. An empty dialect only listens.
func dialectOf(input config.Input) (dialect string, known bool) {
	if c, ok := input.Plugin.(interface{ CommandDialect() string }); ok {
		return c.CommandDialect(), true
	}
	return "", false
}
