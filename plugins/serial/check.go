package serial

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
	"stationgate/plugins/line"
)

// Check finds the port. When live is set it opens it too, and listens for a bulletin or, with a
// dialect, asks each device for its newest frame. What it hears is not stored.
func (c *Config) Check(ctx context.Context, env plugins.Env, live bool) (notes []string, err error) {
	if notes, err = c.CheckPort(); err != nil {
		return nil, fmt.Errorf("device: %w", err)
	}
	if !live {
		return notes, nil
	}
	heard, err := c.try(ctx, env)
	if errors.Is(err, line.ErrBusy) {
		return append(notes, c.BusyNote()), nil
	}
	return append(notes, heard...), err
}

const (
	// listenTimeouts is for how many reply timeouts a live check listens to a line that it cannot poll.
	listenTimeouts = 5
	// strayBytes is how many unreadable bytes an opening may give by itself, and strayPieces is how many
	// runs of noise a sound line may: the ends of a frame that was under way, and of one that still is.
	strayBytes, strayPieces = 3, 2
)

// A trial stands in for the gateway during a live check. It keeps the first bulletin that shows the
// line to be set up right, and ends the check as soon as the line counts as noisy.
type trial struct {
	plugins.Monitor
	heard  chan plugins.Bulletin
	noisy  chan struct{}
	shared atomic.Pointer[error]
}

func (*trial) Positions(string, func(plugins.Position) error) error { return nil }

func (t *trial) Accept(_ context.Context, bulletins []plugins.Bulletin, _ []plugins.Position) error {
	for _, b := range bulletins {
		if len(t.heard) == 0 && !isJunk(&b) {
			t.heard <- b // there is room, since only one goroutine sends
		}
	}
	return nil
}

func (t *trial) Critical(_, _, _ string) { plugins.Wake(t.noisy) }

func (t *trial) Alarm(id, problem, advice string) {
	if err := fmt.Errorf("device: %s; %s", problem, advice); id == "shared" {
		t.shared.Store(&err)
	}
}

// listen returns a note on the first bulletin, if one comes in time.
func (t *trial) listen(ctx context.Context, limit time.Duration) []string {
	select {
	case b := <-t.heard:
		note := "heard " + line.Sample(strings.TrimSpace(string(b.Body)))
		if b.Fault != "" {
			note += ", which would be held: " + b.Fault
		}
		return []string{note}
	case <-t.noisy:
	case <-ctx.Done():
	case <-time.After(limit):
	}
	return nil
}

func (c *Config) try(ctx context.Context, env plugins.Env) (notes []string, err error) {
	t := &trial{Monitor: env.Monitor, heard: make(chan plugins.Bulletin, 1), noisy: make(chan struct{}, 1)}
	unpolled, limit := *c, min(listenTimeouts*c.ReplyTimeout.Std(), 45*time.Second)
	unpolled.Poll, env.Monitor = 0, t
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
		l, notes = input, t.listen(running, limit)
	}
	stop()
	if broke := <-ended; broke != nil {
		return nil, fmt.Errorf("device: %w", broke)
	}
	switch noise := l.watch.evidence(err != nil); {
	case t.shared.Load() != nil:
		return nil, *t.shared.Load()
	case noise != nil && (len(notes) == 0 || !l.watch.proven):
		return nil, fmt.Errorf("baud: %s gives only noise, such as %+q; %s", c.Device, noise, c.noiseAdvice(noise))
	case len(notes) == 0 && err == nil:
		notes = []string{fmt.Sprintf("%s opens, and gave no bulletin within %v, so baud and format are not confirmed; "+
			"a device that waits to be polled needs a dialect or requests, which `stationgate probe` finds", c.Device, limit)}
	}
	return notes, err
}

// evidence returns a sample of what a closed line gave since its last bulletin, if that shows it to be set up
// wrongly. Any noise does when a request went unanswered.
func (w *watch) evidence(unanswered bool) []byte {
	switch {
	case w.junk == noiseAlarm, w.pieces > strayPieces, w.junk > 0 && unanswered:
		return w.sample
	case len(w.recent) > strayBytes && !bulletin.Readable(w.recent) && (w.junk > 0 || !w.config.mayBeBinary()):
		return w.recent[:min(len(w.recent), noiseShown)]
	}
	return nil
}

func (d *driver) tryDevices(ctx context.Context) (notes []string, err error) {
	if len(d.config.Requests) > 0 {
		return d.tryRequests(ctx)
	}
	var errs []error
	for _, device := range d.dialect.devices {
		poll := d.dialect.newestRequest(device, time.Minute)
		reply, err := d.Command(ctx, poll)
		if err != nil {
			said := ""
			if len(reply) > 0 {
				said = ", and said " + line.Sample(reply)
			}
			errs = append(errs, fmt.Errorf("dialect: %s: %w%s; check the device's power and cable, then baud, dialect and devices", poll, err, said))
		} else {
			notes = append(notes, poll+" is answered with "+line.Sample(reply))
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
			notes = append(notes, fmt.Sprintf("%q is answered with %s", text, line.Sample(x.reply)))
		case len(x.reply) > 0:
			errs = append(errs, fmt.Errorf("requests: %q is answered with %s, which is no bulletin; check the request and format", text, line.Sample(x.reply)))
		default:
			errs = append(errs, fmt.Errorf("requests: %q: %w within %v; check the device's power and cable, then baud, line_end and the request", text, errNoReply, d.config.ReplyTimeout))
		}
	}
	return notes, errors.Join(errs...)
}
