package files

import (
	"cmp"
	"strings"
	"sync"
	"time"
)

// sighting is a file as it was when somebody looked.
type sighting struct {
	rel      string
	observed int64 // by its name, else as mtime
	mtime    int64
	stamp    stamp
}

func (w *watch) sight(rel string, mtime int64, s stamp) sighting {
	f := sighting{rel: rel, observed: mtime, mtime: mtime, stamp: s}
	if t := w.Identify(rel[strings.LastIndexByte(rel, '/')+1:]).Observed; !t.IsZero() {
		f.observed = t.UnixNano()
	}
	return f
}

// oldestFirst puts a correction, whose name is the longer, after its original.
func oldestFirst(a, b sighting) int {
	if a.observed != b.observed {
		return cmp.Compare(a.observed, b.observed)
	}
	return cmp.Or(cmp.Compare(a.mtime, b.mtime), cmp.Compare(len(a.rel), len(b.rel)), strings.Compare(a.rel, b.rel))
}

// backlog is what a sweep found to do, oldest first.
type backlog struct {
	files   []sighting
	at      time.Time // by when all had been seen
	more    bool      // there were too many for one list
	anyGone bool
}

// mostWaiting bounds each list of files in memory. What does not fit is left to the next sweep.
const mostWaiting = 100_000

// news passes between the scanner and the reader, and never makes either wait.
type news struct {
	forReader, forScanner chan struct{}

	mu       sync.Mutex
	hints    map[string]event // paths that may have changed
	backlog  *backlog
	sweeping bool // a backlog is with the reader, so another sweep would only find the same
	folders  []string
	sweep    bool
}

func newNews() *news {
	return &news{forReader: make(chan struct{}, 1), forScanner: make(chan struct{}, 1), sweep: true}
}

func (n *news) tell(whom chan struct{}, change func()) {
	n.mu.Lock()
	change()
	n.mu.Unlock()
	select {
	case whom <- struct{}{}:
	default:
	}
}

// event is a set of things that were seen to happen to a file.
type event uint8

const (
	appeared  event = 1 << iota // or changed in a way that is not known
	written                     // its content, or its mtime alone
	touched                     // its times, mode or owner
	truncated                   // below what had been sent
)

func (n *news) hint(rel string, e event) {
	full := false
	n.tell(n.forReader, func() {
		if n.hints == nil {
			n.hints = map[string]event{}
		}
		if full = len(n.hints) >= mostWaiting; !full {
			n.hints[rel] |= e
		}
	})
	if full {
		n.askSweep()
	}
}

func (n *news) offer(b *backlog) { n.tell(n.forReader, func() { n.backlog, n.sweeping = b, true }) }

func (n *news) askSweep() { n.tell(n.forScanner, func() { n.sweep = true }) }

func (n *news) askFolder(rel string) {
	n.tell(n.forScanner, func() { n.folders = append(n.folders, rel) })
}

func (n *news) backlogDone(again bool) {
	n.tell(n.forScanner, func() { n.sweeping, n.sweep = false, n.sweep || again })
}

func (n *news) takeForReader() (hints map[string]event, b *backlog) {
	n.mu.Lock()
	defer n.mu.Unlock()
	hints, b, n.hints, n.backlog = n.hints, n.backlog, nil, nil
	return hints, b
}

func (n *news) takeForScanner(sweepDue bool) (folders []string, sweep bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	wanted := n.sweep || sweepDue
	folders, sweep = n.folders, wanted && !n.sweeping
	n.folders, n.sweep = nil, wanted && !sweep
	return folders, sweep
}
