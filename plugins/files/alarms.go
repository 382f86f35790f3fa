package files

import (
	"context"
	"fmt"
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
	d := &watchdog{monitor: w.env.Monitor, id: id}
	d.timer = time.AfterFunc(hungAfter, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.armed && ctx.Err() == nil {
			d.raised = true
			d.monitor.Critical(id, fmt.Sprintf("the folder %s does not answer", w.Dir), "check the share's server and the network; reading goes on by itself when it answers")
		}
	})
	d.monitor.Clear(id) // an earlier run may have left it standing
	d.rest()
	return d
}

// work says that the worker has made progress, and is about to call the file system.
func (d *watchdog) work() { d.set(true) }

// rest says that it is about to wait for something else.
func (d *watchdog) rest() { d.set(false) }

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

// trouble is a reason why a file is left as it is.
type trouble struct {
	alarm   string // one of troubleAdvice's keys
	problem string
	lasting bool // only a change to the file can mend it
}

func (t *trouble) Error() string { return t.problem }

const (
	tooLarge   = "too-large"
	unreadable = "unreadable"
	noBulletin = "no-bulletin"
	notRemoved = "not-removed"
	neverQuiet = "never-quiet"
)

var troubleAdvice = map[string]string{
	tooLarge:   `it is left as it is: split it, exclude it, or cut it into bulletins with mode = "append"`,
	unreadable: "make it an ordinary file that the gateway's user can read, or exclude it",
	noBulletin: "check format, and that the file is plain text and not UTF-16; or exclude the file",
	notRemoved: "it has been sent; let the gateway's user write to the folder and to move_to",
	neverQuiet: `a file is sent once it rests: for one that keeps growing, set format; for one that is rewritten, lower quiet; or exclude it`,
}

// showTroubles keeps one alarm for each sort of trouble, however many files have it.
func (r *reader) showTroubles() {
	first, problem, count := map[string]string{}, map[string]string{}, map[string]int{}
	for _, f := range r.waiting {
		if t := r.troubleOf(f); t != nil {
			if count[t.alarm]++; count[t.alarm] == 1 || f.rel < first[t.alarm] {
				first[t.alarm], problem[t.alarm] = f.rel, t.problem
			}
		}
	}
	for id, advice := range troubleAdvice {
		switch n := count[id]; n {
		case 0:
			r.env.Clear(id)
		case 1:
			r.env.Alarm(id, problem[id], advice)
		default:
			r.env.Alarm(id, fmt.Sprintf("%s (and %d more such files)", problem[id], n-1), advice)
		}
	}
}

func (r *reader) troubleOf(f *waiting) *trouble {
	if f.trouble == nil && !r.appends() && f.since.Sub(f.noticed) > r.patience() {
		return &trouble{alarm: neverQuiet, problem: fmt.Sprintf("%q is not sent, since it has kept changing for over %v", r.full(f.rel), r.patience())}
	}
	return f.trouble
}
