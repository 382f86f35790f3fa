package config

import (
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

// settleTime lets an editor finish writing, so that half a file is not applied.
const settleTime = 500 * time.Millisecond

// Watch tells when a config file has changed. The zero value is stopped.
type Watch struct {
	mu      sync.Mutex
	watcher *fsnotify.Watcher
	files   []string
}

// Start calls changed after each change to the file. If the Watch is running already, Start only
// looks again where a symbolic link leads.
func (w *Watch) Start(path string, changed func()) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	if w.watcher == nil {
		if w.watcher, err = fsnotify.NewWatcher(); err != nil {
			return err
		}
		go w.run(w.watcher, changed)
	}
	w.files = []string{path, target}
	// A watch on the file itself would end when an editor replaced it.
	return errors.Join(w.watcher.Add(filepath.Dir(path)), w.watcher.Add(filepath.Dir(target)))
}

// Stop ends the watch, if it is running.
func (w *Watch) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watcher != nil {
		w.watcher.Close()
		w.watcher = nil
	}
}

func (w *Watch) run(watcher *fsnotify.Watcher, changed func()) {
	var settled <-chan time.Time
	for {
		select {
		case event, open := <-watcher.Events:
			if !open {
				return
			}
			if w.concerns(event.Name) {
				settled = time.After(settleTime)
			}
		case err := <-watcher.Errors:
			if errors.Is(err, fsnotify.ErrEventOverflow) { // one of the lost events may have been ours
				settled = time.After(settleTime)
			}
		case <-settled:
			changed()
		}
	}
}

func (w *Watch) concerns(path string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A folder that is watched under two names reports under one, so the folder is not compared.
	return slices.ContainsFunc(w.files, func(f string) bool { return filepath.Base(f) == filepath.Base(path) })
}
