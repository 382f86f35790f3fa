package files

import (
	"os"
	"path/filepath"
	"sync"
	"time"
)

// links outlasts reloads, as a share that hangs does.
var links = follower{resolve: func(path string) string { return resolve(path, new(mostLinks)) }}

// follower finds where paths lead. One on a share that hangs costs a single wait and a single thread.
type follower struct {
	resolve func(path string) string
	known   sync.Map // where each path led when it last answered
	hanging sync.Map // the paths whose last look has not returned
}

// follow resolves a path that need not exist yet. One that hangs leads where it last did.
func (f *follower) follow(path string) string {
	if _, hangs := f.hanging.Load(path); !hangs {
		found := make(chan string, 1)
		go func() { found <- f.resolve(path) }()
		select {
		case actual := <-found:
			f.known.Store(path, actual)
			return actual
		case <-time.After(time.Second):
			f.hanging.Store(path, nil)
			go func() {
				f.known.Store(path, <-found)
				f.hanging.Delete(path)
			}()
		}
	}
	actual, _ := f.known.LoadOrStore(path, path)
	return actual.(string)
}

const mostLinks = 40 // as in the kernel

func resolve(path string, linksLeft *int) string {
	if actual, err := filepath.EvalSymlinks(path); err == nil {
		return actual
	}
	if path == filepath.Dir(path) {
		return path
	}
	dir := resolve(filepath.Dir(path), linksLeft)
	path = filepath.Join(dir, filepath.Base(path))
	target, err := os.Readlink(path)
	if err != nil || *linksLeft == 0 {
		return path
	}
	*linksLeft--
	if !filepath.IsAbs(target) {
		target = filepath.Join(dir, target)
	}
	return resolve(target, linksLeft)
}
