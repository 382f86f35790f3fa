package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"

	"stationgate/plugins"
)

// scanner finds the files that need reading, in two ways. Every rescan it checks the folders, which costs
// a stat for each folder. More rarely it sweeps, which costs a stat for each file.
type scanner struct {
	*watch
	rootInodes map[uint64]bool   // the inodes that the watched folder had when it held files
	watcher    *fsnotify.Watcher // nil if the system has none to spare
	watchdog   *watchdog
	folders    map[string]*folder
	recent     map[string]fileStat // the newest files in polled folders, which are the likeliest to change

	// These belong to the scan that is under way.
	own     ownFiles
	found   backlog
	entries int
	failure error
}

type folder struct {
	id        fileID
	stamp     stamp
	polled    bool // changes may come without a notification
	unsettled bool // It has just changed, and a coarse mtime may hide a further change.
}

const (
	localRescan    = 10 * time.Second
	shareRescan    = time.Second
	checksPerSweep = 6
	maxHints       = 1000
	maxRecent      = 32
)

func newScanner(w *watch, rootInodes map[uint64]bool) *scanner {
	return &scanner{watch: w, rootInodes: rootInodes, folders: map[string]*folder{}, recent: map[string]fileStat{}}
}

func (s *scanner) run(ctx context.Context, newWatcher func() (*fsnotify.Watcher, error)) {
	s.watchdog = newWatchdog(ctx, s.watch, "folder-hung")
	defer s.watchdog.disarm()
	if watcher, err := newWatcher(); err != nil {
		s.env.Log.Warn("no change notifications, so the folder is polled", "error", err)
	} else {
		s.watcher = watcher
		defer watcher.Close()
		go s.listen()
	}
	if !s.appends() && s.index.size() > maxHints {
		s.checkFolders(ctx, []string{"."}, false) // after a restart, new names need not wait for a stat of every old file
	}
	var sweepAt time.Time
	var ownAtSweep ownFiles
	for ctx.Err() == nil {
		s.own = s.ownFiles()
		start := time.Now()
		if !start.Before(sweepAt) || s.folders["."] == nil || !maps.Equal(s.own, ownAtSweep) {
			s.mailbox.sweepWanted.Store(true)
		}
		asked, sweep := s.mailbox.takeForScanner()
		s.checkFolders(ctx, asked, sweep)
		every, backoff := s.scanIntervals(time.Since(start), len(s.folders))
		pause := max(every, backoff/5)
		if start = time.Now(); sweep {
			s.sweep(ctx)
			every, backoff = s.scanIntervals(time.Since(start), s.entries)
			pause, sweepAt, ownAtSweep = every, time.Now().Add(max(checksPerSweep*every, backoff)), s.own
		}
		s.watchdog.disarm()
		select {
		case <-ctx.Done():
		case <-s.mailbox.wakeScanner:
		case <-time.After(pause):
		}
	}
}

// scanIntervals returns how often to check the folders, and how long to pause after a scan that took so long.
// The pause grows with the scan, so that a large tree stays cheap. It is shorter on a share, where only scans
// find changes. On a local disk, time beyond a millisecond for each entry was a stall, and does not count.
func (s *scanner) scanIntervals(took time.Duration, entries int) (every, backoff time.Duration) {
	polled := len(s.folders) == 0
	for _, f := range s.folders {
		polled = polled || f.polled
	}
	if polled {
		return cmp.Or(s.Rescan.Std(), shareRescan), 100 * took
	}
	return cmp.Or(s.Rescan.Std(), localRescan), 1000 * min(took, time.Duration(entries)*time.Millisecond)
}

var notified = map[fsnotify.Op]event{fsnotify.Create: appeared, fsnotify.Write: written, fsnotify.Chmod: touched, fsnotify.Write | fsnotify.Chmod: written}

// listen turns notifications into hints, until the watcher is closed.
func (s *scanner) listen() {
	for {
		select {
		case event, open := <-s.watcher.Events:
			if !open {
				return
			}
			rel, err := filepath.Rel(string(s.Dir), event.Name)
			if rel == "." && !event.Has(fsnotify.Chmod) {
				s.mailbox.askSweep()
			} else if err == nil && rel != "." && notified[event.Op] != 0 {
				s.mailbox.hint(rel, notified[event.Op])
			}
		case err, open := <-s.watcher.Errors:
			if !open {
				return
			}
			s.env.Log.Info("change notifications were lost, so the folder is scanned", "reason", err)
			s.mailbox.askSweep()
		}
	}
}

// checkFolders notices folders that went, came back or were mounted over, and lists the polled ones that have changed.
func (s *scanner) checkFolders(ctx context.Context, asked []string, sweepFollows bool) {
	s.found, s.failure = backlog{}, nil
	for rel, f := range s.folders {
		s.watchdog.arm()
		switch info, err := os.Stat(s.full(rel)); {
		case err != nil || f.id != idOf(info):
			s.unwatch(rel)
			s.mailbox.askSweep()
			sweepFollows = sweepFollows || rel == "."
		case f.polled && (f.unsettled || f.stamp != stampOf(info)):
			asked = append(asked, rel)
		}
	}
	if sweepFollows {
		return
	}
	for _, rel := range asked {
		s.list(ctx, rel, false)
	}
	if len(s.found.files) > maxHints {
		s.mailbox.askSweep()
	} else {
		s.keepOldest() // the reader may start on the first before it has the last
		for _, f := range s.found.files {
			s.mailbox.hint(f.rel, appeared)
		}
	}
	s.found = backlog{}
	for rel, f := range s.recent {
		s.watchdog.arm()
		if info, err := os.Lstat(s.full(rel)); err != nil {
			delete(s.recent, rel)
		} else if now := stampOf(info); now != f.stamp {
			s.recent[rel] = fileStat{rel: rel, mtime: info.ModTime().UnixNano(), stamp: now}
			s.mailbox.hint(rel, appeared)
		}
	}
}

func (s *scanner) unwatch(rel string) {
	delete(s.folders, rel)
	if s.watcher != nil {
		_ = s.watcher.Remove(s.full(rel)) // the kernel has often dropped it already
	}
}

// sweep compares every file with the index.
func (s *scanner) sweep(ctx context.Context) {
	s.found, s.entries, s.failure = backlog{}, 0, nil
	s.list(ctx, ".", true)
	if ctx.Err() != nil {
		return
	}
	const alarm = "folder"
	switch rootInode := s.rootInode.Load(); {
	case s.failure != nil:
		s.env.Critical(alarm, s.failure.Error(), "check that the folder exists, that its share is mounted, and that the gateway's user may read it")
	case s.own.has(s.full(".")):
		s.env.Critical(alarm, fmt.Sprintf("through a link, %s is or was the spool's folder, a sink's or move_to, so nothing in it is read", s.Dir),
			"give each a folder of its own, and run `stationgate reload`")
	case s.entries == 0 && len(s.rootInodes) > 0 && !s.rootInodes[rootInode]:
		s.env.Critical(alarm, fmt.Sprintf("the folder %s is empty, and is not the one that held the earlier files", s.Dir), "check that its share is mounted")
	default:
		s.env.Clear(alarm)
		if s.found.anyGone = s.index.age(); s.entries > 0 {
			s.rootInodes = map[uint64]bool{rootInode: true}
		}
	}
	s.keepOldest()
	found := s.found
	found.at, s.found = time.Now(), backlog{}
	for _, f := range found.files {
		// Entering it in the index keeps a check of the folders from sending it out of order.
		if _, known := s.index.see(f.rel); !known {
			s.index.set(f.rel, unread)
		}
	}
	if len(found.files) > 0 || found.anyGone {
		s.mailbox.backlog.Store(&found)
		plugins.Wake(s.mailbox.wakeReader)
	}
}

func (s *scanner) keepOldest() {
	slices.SortFunc(s.found.files, oldestFirst)
	if len(s.found.files) > maxWaiting {
		clear(s.found.files[maxWaiting:])
		s.found.files, s.found.more = s.found.files[:maxWaiting], true
	}
}

// list looks through a folder: at everything below it if deep is set, else only at what is new.
func (s *scanner) list(ctx context.Context, rel string, deep bool) {
	if s.own.has(s.full(rel)) {
		return
	}
	subfolders, err := s.read(ctx, rel, deep)
	if err != nil && (rel == "." || !errors.Is(err, fs.ErrNotExist)) && s.failure == nil {
		s.failure = fmt.Errorf("cannot read the folder %s: %w", s.full(rel), cause(err))
	}
	for _, sub := range subfolders {
		if deep || s.folders[sub] == nil {
			s.list(ctx, sub, deep)
		}
	}
}

func (s *scanner) read(ctx context.Context, rel string, deep bool) (subfolders []string, err error) {
	s.watchdog.arm()
	dir, err := os.OpenFile(s.full(rel), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	state, err := s.enter(ctx, rel, dir)
	if err != nil {
		return nil, err
	}
	prefix, fd := rel+"/", int(dir.Fd())
	if rel == "." {
		prefix = ""
	}
	for ctx.Err() == nil {
		s.watchdog.arm()
		entries, err := dir.ReadDir(256)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return subfolders, err
		}
		s.entries += len(entries)
		for _, entry := range entries {
			switch child := prefix + entry.Name(); {
			case entry.IsDir() && s.filter.folder(child):
				subfolders = append(subfolders, child)
			case entry.Type()&^fs.ModeSymlink == 0 && s.filter.file(child):
				if had, known := s.index.see(child); deep || !known {
					s.compare(fd, child, child[len(prefix):], had, state.polled)
				}
			}
		}
	}
	return subfolders, nil
}

// enter starts to watch a folder before it is listed, so that nothing can fall between the two.
func (s *scanner) enter(ctx context.Context, rel string, dir *os.File) (*folder, error) {
	info, err := dir.Stat()
	if err != nil {
		return nil, err
	}
	if rel == "." {
		s.rootInode.Store(system(info).Ino)
	}
	if err := s.surveyIfNew(ctx, rel, dir, info); err != nil {
		return nil, err
	}
	if err := s.surveyArchives(ctx, rel, dir, info); err != nil {
		return nil, err
	}
	f := s.folders[rel]
	if f == nil || f.id != idOf(info) {
		s.unwatch(rel)
		f = &folder{id: idOf(info)}
		s.folders[rel] = f
	}
	// Adding it again costs little, and a folder made anew may have been given its old inode.
	watched := s.watcher != nil && s.watcher.Add(s.full(rel)) == nil
	now := stampOf(info)
	f.polled, f.unsettled, f.stamp = !watched || !fileSystemOf(dir).isLocal(), f.stamp != now, now
	return f, nil
}

func (s *scanner) compare(dir int, rel, name string, had stamp, polled bool) {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		s.mailbox.hint(rel, appeared) // the reader says why, or finds it gone
		return
	}
	mtime := st.Mtim.Nano()
	now := newStamp(st.Size, mtime, st.Ctim.Nano())
	if polled {
		s.remember(fileStat{rel: rel, mtime: mtime, stamp: now})
	}
	if now != had {
		if s.found.files = append(s.found.files, s.newFileStat(rel, mtime, now)); len(s.found.files) > maxWaiting*5/4 {
			s.keepOldest()
		}
	}
}

func (s *scanner) remember(f fileStat) {
	if s.recent[f.rel] = f; len(s.recent) < 2*maxRecent {
		return
	}
	for _, old := range slices.SortedFunc(maps.Values(s.recent), oldestFirst)[:maxRecent] {
		delete(s.recent, old.rel)
	}
}

// cause strips the operation and path from an error whose message names them already.
func cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}
