package serial

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"stationgate/plugins"
)

// longestCommand is how long a command may keep the line while its answer goes on, as a long
// stretch of history does. The frames that follow are still accepted.
const longestCommand = 15 * time.Second

// Command writes line once, between polls, and returns the reply. Frames in the reply are accepted
// as bulletins too.
func (o *owner) Command(ctx context.Context, line string) (reply []byte, err error) {
	if !isOneLine(line) || len(line) > plugins.MaxCommand {
		return nil, fmt.Errorf("nothing was written: a command is one line of up to %d bytes, with no control character", plugins.MaxCommand)
	}
	err = o.takeTurn(ctx, o.commands, func(ctx context.Context) (err error) {
		if line == plugins.SyncClock {
			reply, err = o.syncClock(ctx)
		} else {
			reply, err = o.command(ctx, line)
		}
		return err
	})
	return reply, err
}

func (o *owner) command(ctx context.Context, line string) ([]byte, error) {
	r := o.dialect.parse(line, o.zone)
	r.byHand = true
	x, err := o.ask(ctx, r, longestCommand)
	switch {
	case x.mute && x.written && !x.refused:
		return x.reply, nil // a device that restarts may take its USB port with it
	case err != nil:
	case x.refused && x.count == 0:
		err = errRefused
	case len(x.reply) == 0:
		err = fmt.Errorf("%w within %v", errNoReply, o.config.ReplyTimeout)
	case x.count == 1 && x.newest.Fault != "":
		err = fmt.Errorf("the reply is damaged: %s", x.newest.Fault)
	}
	return x.reply, err
}

// syncClock sets the clock of each device on the line.
func (o *owner) syncClock(ctx context.Context) ([]byte, error) {
	if now := time.Now(); now.Year() < 2025 || now.Year() >= 2090 {
		return nil, fmt.Errorf("nothing was written: this PC's own clock says %s; set that first", now.Format(time.DateOnly))
	}
	devices := []string{""}
	if o.dialect.addressed {
		devices = o.dialect.devices
	}
	var replies [][]byte
	var errs []error
	for _, device := range devices {
		// Devices take whole seconds, so the line is timed to end just as the one that it names begins.
		o.awaitQuiet(ctx, nil)
		sending := o.config.transmission(len(o.dialect.clockRequest(device, time.Now())) + len("\r\n"))
		second := time.Now().Add(sending + time.Second).Truncate(time.Second)
		sleep(ctx, min(time.Until(second)-sending, time.Second))

		line := o.dialect.clockRequest(device, second.In(o.zone))
		reply, err := o.command(ctx, line)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", line, err))
		}
		if len(reply) > 0 {
			replies = append(replies, reply)
		}
	}
	return bytes.Join(replies, []byte("\n")), errors.Join(errs...)
}
