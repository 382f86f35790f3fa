package files

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"stationgate/plugins"
)

const hungAfter = 10 * time.Second

// watchdog raises an alarm while a worker is stuck in the file system. It runs no timer in between.
type watchdog struct {
	monitor plugins.Monitor
	id      string
	timer   *time.Timer

	mu     sync.Mutex
	raised bool
	armed  bool
}

func newWatchdog(ctx context.Context, w *watch, id string) *watchdog {
	d := &watchdog{monitor: w.env.Monitor, id: id, raised: true}
	d.timer = time.AfterFunc(hungAfter, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.armed && ctx.Err() == nil {
			d.raised = true
			d.monitor.Critical(id, fmt.Sprintf("the folder %s does not answer", w.Dir), "check the share's server and the network; reading goes on by itself when it answers")
		}
	})
	d.disarm() // This also clears an alarm that an earlier run left standing.
	return d
}

// arm restarts the timer. A worker calls it before it uses the file system.
func (d *watchdog) arm() { d.set(true) }

// disarm stops the timer. A worker calls it before it waits for anything else.
func (d *watchdog) disarm() { d.set(false) }

func (d *watchdog) set(armed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.raised {
		d.monitor.Clear(d.id)
	}
	if d.armed, d.raised = armed, false; armed {
		d.timer.Reset(hungAfter)
	} else {
		d.timer.Stop()
	}
}

// fileError is a reason why a file is left as it is.
type fileError struct {
	alarm     string // one of alarmAdvice's keys
	problem   string
	permanent bool // only a change to the file can mend it
}

func (t *fileError) Error() string { return t.problem }

const (
	tooLarge   = "too-large"
	unreadable = "unreadable"
	noBulletin = "no-bulletin"
	notRemoved = "not-removed"
	neverQuiet = "never-quiet"
)

var alarmAdvice = map[string]string{
	tooLarge:   `it is left as it is: split it, exclude it, or cut it into bulletins with mode = "append"`,
	unreadable: "make it an ordinary file that the gateway's user can read, or exclude it",
	noBulletin: "check format, and that the file is plain text and not UTF-16; or exclude the file",
	notRemoved: "it has been sent; let the gateway's user write to the folder and to move_to",
	neverQuiet: `a file is sent once it rests: for one that keeps growing, set format; for one that is rewritten, lower quiet; or exclude it`,
}

// updateAlarms raises one alarm for each sort of problem, however many files have it.
func (r *reader) updateAlarms() {
	problems := map[string][]string{}
	for _, f := range r.waiting {
		if t := r.errorOf(f); t != nil {
			problems[t.alarm] = append(problems[t.alarm], t.problem)
		}
	}
	for id, advice := range alarmAdvice {
		switch n := len(problems[id]); n {
		case 0:
			r.env.Clear(id)
		case 1:
			r.env.Alarm(id, problems[id][0], advice)
		default:
			r.env.Alarm(id, fmt.Sprintf("%s (and %d more such files)", slices.Min(problems[id]), n-1), advice)
		}
	}
}

func (r *reader) errorOf(f *waiting) *fileError {
	if f.fileError == nil && !r.appends() && f.since.Sub(f.noticed) > r.patience() {
		return &fileError{alarm: neverQuiet, problem: fmt.Sprintf("%q is not sent, since it has kept changing for over %v", r.full(f.rel), r.patience())}
	}
	return f.fileError
}
