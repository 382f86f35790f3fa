package files

import (
	"cmp"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// fileStat is what a stat said of a file, and what is needed to sort it by age.
type fileStat struct {
	rel      string
	observed int64 // This is the time in its name, or else its mtime.
	mtime    int64
	stamp    stamp
}

func (w *watch) newFileStat(rel string, mtime int64, s stamp) fileStat {
	f := fileStat{rel: rel, observed: mtime, mtime: mtime, stamp: s}
	if t := w.Identify(rel[strings.LastIndexByte(rel, '/')+1:]).Observed; !t.IsZero() {
		f.observed = t.UnixNano()
	}
	return f
}

// oldestFirst puts a correction, whose name is the longer, after its original.
func oldestFirst(a, b fileStat) int {
	if a.observed != b.observed {
		return cmp.Compare(a.observed, b.observed)
	}
	return cmp.Or(cmp.Compare(a.mtime, b.mtime), cmp.Compare(len(a.rel), len(b.rel)), strings.Compare(a.rel, b.rel))
}

// backlog is what a sweep found to do, oldest first.
type backlog struct {
	files   []fileStat
	at      time.Time // The sweep ended then.
	more    bool      // There were more than maxWaiting files.
	anyGone bool      // Some known files seem to have been deleted.
}

// maxWaiting bounds each list of files in memory. What does not fit is left to the next sweep.
const maxWaiting = 100_000

// mailbox passes work between the scanner and the reader, and never makes either wait.
type mailbox struct {
	wakeReader, wakeScanner wakeup
	sweepWanted             atomic.Bool
	backlog                 atomic.Pointer[backlog] // The scanner sets it, and the reader clears it when all is read.

	mu      sync.Mutex
	hints   map[string]event // These paths may have changed.
	folders []string         // These folders are to be listed.
}

func newMailbox() *mailbox {
	return &mailbox{wakeReader: make(wakeup, 1), wakeScanner: make(wakeup, 1), hints: map[string]event{}}
}

// wakeup tells a goroutine that there is work. One signal that waits stands for any number.
type wakeup chan struct{}

func (w wakeup) signal() {
	select {
	case w <- struct{}{}:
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

// hint asks the reader to look at a path. If too many wait already, a sweep finds the change instead.
func (n *mailbox) hint(rel string, e event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.hints) >= maxWaiting {
		n.askSweep()
		return
	}
	n.hints[rel] |= e
	n.wakeReader.signal()
}

func (n *mailbox) askSweep() {
	n.sweepWanted.Store(true)
	n.wakeScanner.signal()
}

func (n *mailbox) askFolder(rel string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.folders = append(n.folders, rel)
	n.wakeScanner.signal()
}

func (n *mailbox) takeForReader() (hints map[string]event, b *backlog) {
	n.mu.Lock()
	defer n.mu.Unlock()
	hints, n.hints = n.hints, map[string]event{}
	return hints, n.backlog.Load()
}

// takeForScanner puts a sweep off while the reader has a backlog, since it would only find the same files.
func (n *mailbox) takeForScanner() (folders []string, sweep bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	folders, n.folders = n.folders, nil
	return folders, n.backlog.Load() == nil && n.sweepWanted.Swap(false)
}
