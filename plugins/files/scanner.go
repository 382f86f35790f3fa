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
)

// scanner finds the files that need reading. A glance, every rescan, costs a stat for each folder.
// A sweep costs one for each file, and so comes the more rarely the longer it takes.
type scanner struct {
	*watch
	homes    map[uint64]bool   // where files were last seen
	watcher  *fsnotify.Watcher // nil if the system has none to spare
	watchdog *watchdog
	folders  map[string]*folder
	recent   map[string]sighting // the newest files in deaf folders, which are the likeliest to change

	// What the pass under way has found.
	found   backlog
	entries int
	failure error
}

type folder struct {
	device, inode uint64
	stamp         stamp
	deaf          bool // changes may come without a notification
	unsettled     bool // a coarse mtime may hide a change just after the last listing
}

const (
	localRescan     = 10 * time.Second
	shareRescan     = time.Second
	glancesPerSweep = 6
	mostHints       = 1000
	mostRecent      = 32
)

func newScanner(w *watch, homes map[uint64]bool) *scanner {
	return &scanner{watch: w, homes: homes, folders: map[string]*folder{}, recent: map[string]sighting{}}
}

func (s *scanner) run(ctx context.Context, newWatcher func() (*fsnotify.Watcher, error)) {
	s.watchdog = newWatchdog(ctx, s.watch, "folder-hung")
	defer s.watchdog.rest()
	if watcher, err := newWatcher(); err != nil {
		s.env.Log.Warn("no change notifications, so the folder is polled", "error", err)
	} else {
		s.watcher = watcher
		defer watcher.Close()
		go s.listen()
	}
	if !s.appends() && s.index.size() > mostHints {
		s.glance(ctx, []string{"."}, false) // after a restart, new names need not wait for a stat of every old file
	}
	var sweepAt time.Time
	var passedOver []string // by the last sweep, as the gateway's own
	for ctx.Err() == nil {
		start, own := time.Now(), *s.guard.within.Load()
		asked, sweep := s.news.takeForScanner(!start.Before(sweepAt) || s.folders["."] == nil || !slices.Equal(own, passedOver))
		s.glance(ctx, asked, sweep)
		every, rest := s.pace(time.Since(start), len(s.folders))
		pause := max(every, rest/5)
		if start = time.Now(); sweep {
			s.sweep(ctx)
			every, rest = s.pace(time.Since(start), s.entries)
			pause, sweepAt, passedOver = every, time.Now().Add(max(glancesPerSweep*every, rest)), own
		}
		s.watchdog.rest()
		select {
		case <-ctx.Done():
		case <-s.news.forScanner:
		case <-time.After(pause):
		}
	}
}

// pace returns the time between glances, and the rest that a pass over so many entries has earned.
// On a share scans are all there is, and their time goes in waiting rather than in work.
// On a local disk, more than a millisecond for each entry was a stall, and earns nothing.
func (s *scanner) pace(took time.Duration, entries int) (every, rest time.Duration) {
	deaf := len(s.folders) == 0
	for _, f := range s.folders {
		deaf = deaf || f.deaf
	}
	if deaf {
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
				s.news.askSweep()
			} else if err == nil && rel != "." && notified[event.Op] != 0 {
				s.news.hint(rel, notified[event.Op])
			}
		case err, open := <-s.watcher.Errors:
			if !open {
				return
			}
			s.env.Log.Info("change notifications were lost, so the folder is scanned", "reason", err)
			s.news.askSweep()
		}
	}
}

// glance notices folders that went, came back or were mounted over, and polls the deaf ones.
func (s *scanner) glance(ctx context.Context, asked []string, sweepFollows bool) {
	s.found, s.failure = backlog{}, nil
	for rel, f := range s.folders {
		s.watchdog.work()
		info, err := os.Stat(s.full(rel))
		switch {
		case err != nil || !f.is(info):
			s.unwatch(rel)
			s.news.askSweep()
			sweepFollows = sweepFollows || rel == "."
		case f.deaf && (f.unsettled || f.stamp != stampOf(info)):
			asked = append(asked, rel)
		}
	}
	if sweepFollows {
		return
	}
	for _, rel := range asked {
		s.list(ctx, rel, false)
	}
	if len(s.found.files) > mostHints {
		s.news.askSweep()
	} else {
		s.keepOldest() // the reader may start on the first before it has the last
		for _, f := range s.found.files {
			s.news.hint(f.rel, appeared)
		}
	}
	s.found = backlog{}
	for rel, f := range s.recent {
		s.watchdog.work()
		if info, err := os.Lstat(s.full(rel)); err != nil {
			delete(s.recent, rel)
		} else if now := stampOf(info); now != f.stamp {
			s.recent[rel] = sighting{rel: rel, mtime: info.ModTime().UnixNano(), stamp: now}
			s.news.hint(rel, appeared)
		}
	}
}

func (f *folder) is(info fs.FileInfo) bool {
	st := system(info)
	return f.device == st.Dev && f.inode == st.Ino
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
	switch home := s.home.Load(); {
	case s.failure != nil:
		s.env.Critical(alarm, s.failure.Error(), "check that the folder exists, that its share is mounted, and that the gateway's user may read it")
	case s.guard.isOwn("."):
		s.env.Critical(alarm, fmt.Sprintf("through a link, %s is or was the spool's folder, a sink's or move_to, so nothing in it is read", s.Dir),
			"give each a folder of its own, and run `stationgate reload`")
	case s.entries == 0 && len(s.homes) > 0 && !s.homes[home]:
		s.env.Critical(alarm, fmt.Sprintf("the folder %s is empty, and is not the one that held the earlier files", s.Dir), "check that its share is mounted")
	default:
		s.env.Clear(alarm)
		if s.found.anyGone = s.index.age(); s.entries > 0 {
			s.homes = map[uint64]bool{home: true}
		}
	}
	s.keepOldest()
	found := s.found
	found.at, s.found = time.Now(), backlog{}
	for _, f := range found.files {
		// From here on a glance takes it for known, and leaves it to its turn.
		if _, known := s.index.see(f.rel); !known {
			s.index.set(f.rel, unread)
		}
	}
	if len(found.files) > 0 || found.anyGone {
		s.news.offer(&found)
	}
}

func (s *scanner) keepOldest() {
	slices.SortFunc(s.found.files, oldestFirst)
	if len(s.found.files) > mostWaiting {
		clear(s.found.files[mostWaiting:])
		s.found.files, s.found.more = s.found.files[:mostWaiting], true
	}
}

// list looks through a folder: at everything below it if deep is set, else only at what is new.
func (s *scanner) list(ctx context.Context, rel string, deep bool) {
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
	s.watchdog.work()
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
		s.watchdog.work()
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
					s.compare(fd, child, child[len(prefix):], had, state.deaf)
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
		s.guard.look(s.Config)
		s.home.Store(system(info).Ino)
	}
	if err := s.surveyIfNew(ctx, rel, dir, info); err != nil {
		return nil, err
	}
	f := s.folders[rel]
	if f == nil || !f.is(info) {
		s.unwatch(rel)
		f = &folder{device: system(info).Dev, inode: system(info).Ino}
		s.folders[rel] = f
	}
	// Adding it again costs little, and a folder made anew may have been given its old inode.
	watched := s.watcher != nil && s.watcher.Add(s.full(rel)) == nil
	now := stampOf(info)
	f.deaf, f.unsettled, f.stamp = !watched || !fileSystemOf(dir).isLocal(), f.stamp != now, now
	return f, nil
}

func (s *scanner) compare(dir int, rel, name string, had stamp, deaf bool) {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		s.news.hint(rel, appeared) // the reader says why, or finds it gone
		return
	}
	mtime := st.Mtim.Nano()
	now := newStamp(st.Size, mtime, st.Ctim.Nano())
	if deaf {
		s.remember(sighting{rel: rel, mtime: mtime, stamp: now})
	}
	if now != had {
		if s.found.files = append(s.found.files, s.sight(rel, mtime, now)); len(s.found.files) > mostWaiting*5/4 {
			s.keepOldest()
		}
	}
}

func (s *scanner) remember(f sighting) {
	if s.recent[f.rel] = f; len(s.recent) < 2*mostRecent {
		return
	}
	for _, old := range slices.SortedFunc(maps.Values(s.recent), oldestFirst)[:mostRecent] {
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
