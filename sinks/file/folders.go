package file

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"stationgate/plugins"
	"stationgate/plugins/durable"
	"stationgate/sinks/internal/naming"
)

const (
	// syncsAtOnce also bounds the open files. Syncs that wait together share one commit of the filesystem's journal.
	syncsAtOnce = 32
	// mostKnown bounds the memory for folders that are known to be on the disk. Forgetting one costs a sync.
	mostKnown = 1 << 16
)

// placed is a bulletin of a batch, with its index there and the folder that it goes to.
type placed struct {
	*plugins.Envelope
	index int
	dir   string
}

// folders makes the folders below the root, and syncs all that have changed together.
type folders struct {
	root, commands string
	template       naming.Folder
	known          map[string]bool // folders whose names are on the disk, or will be after the next sync

	mu       sync.Mutex
	unsynced map[string]bool
}

func newFolders(root string, template naming.Folder, commands string) *folders {
	return &folders{root: root, commands: filepath.Clean(commands), template: template, known: map[string]bool{}, unsynced: map[string]bool{}}
}

// of returns a bulletin's folder. That is never the drop folder, where the bulletin would be run as a command.
func (f *folders) of(e *plugins.Envelope) string {
	if !f.template.Varies() {
		return f.root
	}
	dir := f.template.Of(e)
	if strings.EqualFold(dir, f.commands) {
		return dir + "_"
	}
	return dir
}

// prepare makes a folder below the root if it is missing, and fails if it cannot be written to.
// It never makes the root, which may have gone with its disk.
func (f *folders) prepare(dir string) error {
	if dir == f.root {
		return nil
	}
	err := unix.Access(dir+"/.", unix.W_OK|unix.X_OK)
	if errors.Is(err, fs.ErrNotExist) {
		if err := f.prepare(filepath.Dir(dir)); err != nil {
			return err
		}
		if err = os.Mkdir(dir, dirMode); errors.Is(err, fs.ErrExist) { // Another sink was quicker.
			err = nil
		}
		delete(f.known, dir)
	}
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	if len(f.known) > mostKnown {
		clear(f.known)
	}
	// A folder that is there may have been made just before a crash, so its name is synced once too.
	for ; dir != f.root && !f.known[dir]; dir = filepath.Dir(dir) {
		f.known[dir] = true
		f.changed(filepath.Dir(dir))
	}
	return nil
}

// changed notes that a folder has a name that is not yet on the disk. Any goroutine may call it.
func (f *folders) changed(dir string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unsynced[dir] = true
}

// sync returns once the names in every changed folder are on the disk. It passes over a folder that has been collected.
func (f *folders) sync() error {
	dirs := slices.Collect(maps.Keys(f.unsynced))
	clear(f.unsynced)
	return together(len(dirs), func(i int) error {
		err := durable.SyncDir(dirs[i])
		if errors.Is(err, fs.ErrNotExist) && dirs[i] != f.root {
			return nil
		}
		return err
	})
}

// together calls do for each number below n, several at a time.
func together(n int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(syncsAtOnce)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}
