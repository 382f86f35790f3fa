package serial

import (
	"context"
	"errors"
	"sync"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/line"
)

var (
	errNoReply = errors.New("the device did not answer")
	errRefused = errors.New("the device refused")
)

// A driver is an open line with a dialect, or with the site's requests. It lets polls, commands and backfill take turns on the
// line. Only its goroutine, which runs drive, writes to the port.
type driver struct {
	*listener
	dialect dialect
	zone    *time.Location

	commands, histories line.Turns      // turns that wait for the line
	open                context.Context // ends when the line closes
	markClosed          context.CancelFunc

	// Only the driver's goroutine uses these.
	polled         []*polled
	nextPoll       time.Time
	justPolled     bool                       // no history was asked for since the last poll
	noRoom         bool                       // no further request for history fits before the next poll
	historyOverdue bool                       // a device was still sending history when its turn ended
	speeds         map[seriesKey]historySpeed // as last measured
	failure        error                      // of a write

	// The reader's goroutine uses these too.
	mu           sync.Mutex
	exchange     *exchange // under way, or nil
	asked        []request // the last few requests for history, whose frames may come late
	historyHeard time.Time // when one was last written or answered
	lastPush     time.Time // when the last minute's live frames began to come
	frameSize    int       // of the largest live frame
}

func newDriver(l *listener) *driver {
	d := &driver{
		listener: l, dialect: l.config.dialect(), zone: l.config.Location(), speeds: map[seriesKey]historySpeed{}, justPolled: true,
		commands: make(line.Turns), histories: make(line.Turns),
	}
	d.open, d.markClosed = context.WithCancel(context.Background())
	devices := d.dialect.devices
	if len(l.config.Requests) > 0 {
		devices = l.config.Requests
	}
	for _, device := range devices {
		d.polled = append(d.polled, &polled{device: device})
	}
	l.driver = d
	return d
}

// drive gives the line to polls first, then to commands, and to history only if there is time before the next poll.
func (d *driver) drive(ctx context.Context) error {
	context.AfterFunc(ctx, d.markClosed)
	if len(d.config.Requests) > 0 && d.config.unmarked() {
		// An answer that came sooner could not be told from the end of a line that began before the opening.
		plugins.Sleep(ctx, time.Until(d.opened.Add(serverDelay)))
	}
	d.nextPoll = time.Now()
	for ctx.Err() == nil && d.failure == nil {
		if d.config.Poll > 0 && !time.Now().Before(d.nextPoll) {
			d.pollRound(ctx)
			d.justPolled, d.noRoom = true, false
		}
		select {
		case turn := <-d.commands:
			turn()
		default:
			d.awaitTurn(ctx)
		}
	}
	return d.failure
}

func (d *driver) awaitTurn(ctx context.Context) {
	var wake <-chan time.Time
	histories, live := d.histories, d.nextLive()
	if d.noRoom {
		histories = nil
	}
	switch {
	case d.config.Poll > 0:
		wake = time.After(time.Until(live))
	case d.noRoom:
		wake = time.After(time.Until(live) + time.Second) // By then the device has begun to push, and ask waits until it has done.
	}
	select {
	case <-ctx.Done():
	case <-wake:
		d.justPolled, d.noRoom = true, false
	case turn := <-d.commands:
		turn()
	case turn := <-histories:
		turn()
	}
}
