package serial

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/line"
)

// Check finds the port. When live is set it opens it too, listens for a moment, and with a dialect
// asks each device for its newest frame. What it hears is not stored.
func (c *Config) Check(ctx context.Context, env plugins.Env, live bool) (notes []string, err error) {
	if notes, err = c.CheckPort(); err != nil {
		return nil, fmt.Errorf("device: %w", err)
	}
	if !live {
		return notes, nil
	}
	heard, err := c.try(ctx, env)
	if errors.Is(err, line.ErrBusy) {
		return append(notes, c.Device+" is in use, so it was not tried; that is as it should be if the gateway is running"), nil
	}
	return append(notes, heard...), err
}

// checkIntake stands in for the spool during a live check. It keeps only the first bulletin.
type checkIntake struct{ heard chan plugins.Bulletin }

func (checkIntake) Positions(string, func(plugins.Position) error) error { return nil }

func (t checkIntake) Accept(_ context.Context, bulletins []plugins.Bulletin, _ []plugins.Position) error {
	if len(bulletins) > 0 && len(t.heard) == 0 {
		t.heard <- bulletins[0] // there is room, since only one goroutine sends
	}
	return nil
}

func (c *Config) try(ctx context.Context, env plugins.Env) (notes []string, err error) {
	t := checkIntake{make(chan plugins.Bulletin, 1)}
	unpolled := *c
	unpolled.Poll = 0
	input, err := unpolled.Open(ctx, env)
	if err != nil {
		return nil, fmt.Errorf("device: %w", err)
	}
	defer input.Close()

	running, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- input.Run(running, t)
	}()
	var l *listener
	switch input := input.(type) {
	case *driver:
		l = input.listener
		notes, err = input.tryDevices(running)
	case *listener:
		l = input
		select {
		case b := <-t.heard:
			notes = []string{fmt.Sprintf("heard %+.60q", strings.TrimSpace(string(b.Body)))}
			if b.Fault != "" {
				notes[0] += ", which would be held: " + b.Fault
			}
		case <-running.Done():
		case <-time.After(c.ReplyTimeout.Std()):
		}
	}
	stop()
	if broke := <-ended; broke != nil {
		return nil, fmt.Errorf("device: %w", broke)
	}
	switch {
	case len(notes) > 0:
	case l.watch.junk > 0 && (err != nil || l.watch.junk >= noiseAlarm):
		err = fmt.Errorf("baud: %s gives only noise, such as %+q; %s", c.Device, l.watch.sample, c.noiseAdvice(l.watch.sample))
	case err == nil:
		notes = []string{fmt.Sprintf("%s opens, and gave no bulletin within %v; a device that waits to be polled needs a dialect or requests", c.Device, c.ReplyTimeout)}
	}
	return notes, err
}

func (d *driver) tryDevices(ctx context.Context) (notes []string, err error) {
	if len(d.config.Requests) > 0 {
		return d.tryRequests(ctx)
	}
	var errs []error
	for _, device := range d.dialect.devices {
		line := d.dialect.newestRequest(device, time.Minute)
		reply, err := d.Command(ctx, line)
		if err != nil {
			said := ""
			if len(reply) > 0 {
				said = fmt.Sprintf(" (%+.40q)", reply)
			}
			errs = append(errs, fmt.Errorf("dialect: %s: %w%s; check the device's power and cable, then baud, dialect and devices", line, err, said))
		} else {
			notes = append(notes, fmt.Sprintf("%s is answered with %+.60q", line, reply))
		}
	}
	return notes, errors.Join(errs...)
}

// tryRequests writes each of the site's requests once, for a live check.
func (d *driver) tryRequests(ctx context.Context) (notes []string, err error) {
	var errs []error
	for _, text := range d.config.Requests {
		var x *exchange
		err := d.commands.Take(ctx, func() (err error) {
			x, err = d.ask(ctx, d.newRequest(text), 0)
			return err
		})
		switch {
		case err != nil:
			errs = append(errs, fmt.Errorf("requests: %q: %w", text, err))
		case x.count > 0 && x.newest.Fault != "":
			errs = append(errs, fmt.Errorf("requests: the answer to %q would be held: %s", text, x.newest.Fault))
		case x.count > 0:
			notes = append(notes, fmt.Sprintf("%q is answered with %+.60q", text, x.reply))
		case len(x.reply) > 0:
			errs = append(errs, fmt.Errorf("requests: %q is answered with %+.60q, which is no bulletin; check the request and format", text, x.reply))
		default:
			errs = append(errs, fmt.Errorf("requests: %q: %w within %v; check the device's power and cable, then baud, line_end and the request", text, errNoReply, d.config.ReplyTimeout))
		}
	}
	return notes, errors.Join(errs...)
}
