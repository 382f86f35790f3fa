package serial

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/line"
)

// longestCommand is how long a command may keep the line while its answer goes on, as a long
// stretch of history does. The frames that follow are still accepted.
const longestCommand = 15 * time.Second

// Command writes text once, between polls, and returns the reply. Frames in the reply are accepted
// as bulletins too.
func (d *driver) Command(ctx context.Context, text string) (reply []byte, err error) {
	if !isOneLine(text) || len(text) > plugins.MaxCommand {
		return nil, fmt.Errorf("nothing was written: a command is one line of up to %d bytes, with no control character", plugins.MaxCommand)
	}
	if text == plugins.SyncClock && d.config.Dialect == "" {
		return nil, errors.New("nothing was written: without a dialect it is not known how this device's clock is set")
	}
	ctx, release := line.WhileOpen(ctx, d.open)
	defer release()
	err = d.commands.Take(ctx, func() (err error) {
		if text == plugins.SyncClock {
			reply, err = d.syncClock(ctx)
		} else {
			reply, err = d.command(ctx, text)
		}
		return err
	})
	return reply, err
}

func (d *driver) command(ctx context.Context, line string) ([]byte, error) {
	r := d.newRequest(line)
	r.byOperator = true
	x, err := d.ask(ctx, r, longestCommand)
	switch {
	case x.mute && x.written && !x.refused:
		return x.reply, nil // An error is no failure here: a device that restarts may drop its USB port.
	case err != nil:
	case x.refused && x.count == 0:
		err = errRefused
	case len(x.reply) == 0:
		err = fmt.Errorf("%w within %v", errNoReply, d.config.ReplyTimeout)
	case x.count == 1 && x.newest.Fault != "":
		err = fmt.Errorf("the reply is damaged: %s", x.newest.Fault)
	}
	return x.reply, err
}

// syncClock sets the clock of each device on the line.
func (d *driver) syncClock(ctx context.Context) ([]byte, error) {
	if now := time.Now(); !plugins.ClockIsSet(now) {
		return nil, fmt.Errorf("nothing was written: this PC's own clock says %s; set that first", now.Format(time.DateOnly))
	}
	devices := []string{""}
	if d.dialect.addressed {
		devices = d.dialect.devices
	}
	var replies [][]byte
	var errs []error
	for _, device := range devices {
		// Devices take whole seconds, so the request is timed to arrive just as the second that it names begins.
		d.awaitQuiet(ctx, nil)
		sending := d.config.Transmission(len(d.dialect.clockRequest(device, time.Now())) + len(d.config.LineEnd))
		second := time.Now().Add(sending + time.Second).Truncate(time.Second)
		plugins.Sleep(ctx, min(time.Until(second)-sending, time.Second))

		line := d.dialect.clockRequest(device, second.In(d.zone))
		reply, err := d.command(ctx, line)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", line, err))
		}
		if len(reply) > 0 {
			replies = append(replies, reply)
		}
	}
	return bytes.Join(replies, []byte("\n")), errors.Join(errs...)
}
