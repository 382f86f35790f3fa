package files

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Avoid implements plugins.FolderReader. A secret that the patterns let through is an error,
// because it would be sent as soon as the config ceased to name it.
func (c *Config) Avoid(own, secrets []string) (err error) {
	g := c.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	// A former password is still a secret, but a sink's former folder may be read again.
	maps.DeleteFunc(g.paths, func(_ string, isSecret bool) bool { return !isSecret })
	if c.Dir == "" {
		return nil // Validate reports it.
	}
	dir := g.locate(string(c.Dir))
	within := func(paths []string, areSecrets bool) (rels []string) {
		for _, path := range paths {
			rels = slices.Concat(rels, relative(string(c.Dir), path), relative(dir.path, g.add(path, areSecrets).path))
		}
		return rels
	}
	folders := within(own, false)
	if slices.Contains(folders, ".") {
		err = errors.New("dir: is also the spool's folder or a sink's, so what the gateway writes would be sent again; give each its own")
	}
	if c.MoveTo != "" {
		movedTo := within([]string{string(c.MoveTo)}, false)
		if slices.Contains(movedTo, ".") && !c.movesInPlace() { // Validate reports the case without a link.
			err = errors.New("move_to: is the watched folder itself, through a link; name another, or a subfolder of it")
		}
		folders = append(folders, movedTo...)
	}
	for _, rel := range within(secrets, true) {
		if newFilter(c).reaches(rel) && !slices.ContainsFunc(folders, func(folder string) bool { return relative(folder, rel) != nil }) {
			err = fmt.Errorf("dir: holds the password or certificate file %q, which must never be sent; move that, or add it to exclude", rel)
		}
	}
	return err
}

// relative returns path as seen from dir, or nothing if it lies outside.
func relative(dir, path string) []string {
	if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) {
		return []string{rel}
	}
	return nil
}

// guard knows the gateway's own files and folders by their device and inode, so it does not matter
// by which link or mount the input comes to one.
type guard struct {
	mu      sync.Mutex
	paths   map[string]bool // Each own path, and each that a link in one has led to, is true if it is a secret's.
	lookups map[string]*lookup[location]
}

// location is where a path leads.
type location struct {
	path string // It has no links in it, unless nothing is there.
	id   fileID // It is zero if nothing is there.
}

func (g *guard) locate(path string) location {
	if g.lookups[path] == nil {
		g.lookups[path] = &lookup[location]{last: location{path: path}, ask: func(last location) location {
			if id := idAt(path); id == last.id {
				return last
			} else if actual, err := filepath.EvalSymlinks(path); err == nil {
				return location{actual, id}
			}
			return location{path: path}
		}}
	}
	return g.lookups[path].answer()
}

// add also notes where the path leads, so that this stays unread when a link is pointed elsewhere.
func (g *guard) add(path string, isSecret bool) location {
	at := g.locate(path)
	g.paths[path], g.paths[at.path] = g.paths[path] || isSecret, g.paths[at.path] || isSecret
	return at
}

// ownFiles has the identity of what stood at each of the gateway's own paths at one moment.
type ownFiles map[string]fileID

// ownFiles looks each path up afresh, since a file may be replaced and its inode given to another.
func (c *Config) ownFiles() ownFiles {
	g := c.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.MoveTo != "" {
		g.paths[filepath.Clean(string(c.MoveTo))] = false
	}
	own := ownFiles{}
	for path, isSecret := range g.paths {
		own[path] = g.add(path, isSecret).id
	}
	return own
}

// has reports whether a path leads to one of the files or folders.
func (o ownFiles) has(path string) bool {
	id := idAt(path)
	for ownPath, ownID := range o {
		if path == ownPath || id == ownID && id != (fileID{}) {
			return true
		}
	}
	return false
}

// isOwn reports whether a path within the folder is, or lies below, one of the gateway's own.
func (c *Config) isOwn(rel string, own ownFiles) bool {
	for ; !own.has(c.full(rel)); rel = path.Dir(rel) {
		if rel == "." {
			return false
		}
	}
	return true
}

// fileID tells a file or folder from all others that exist at the same time.
type fileID struct{ device, inode uint64 }

func idOf(info fs.FileInfo) fileID { return fileID{system(info).Dev, system(info).Ino} }

// idAt follows links, and returns zero if the path leads nowhere.
func idAt(path string) (id fileID) {
	if info, err := os.Stat(path); err == nil {
		id = idOf(info)
	}
	return id
}

// lookup repeats a question that may hang, as one about a path on a share does. While it hangs the
// last answer stands, so a dead share costs one wait and one thread.
type lookup[T any] struct {
	ask     func(last T) T
	last    T
	pending chan T // It is not nil while a question is unanswered.
}

func (l *lookup[T]) answer() T {
	if l.pending != nil {
		if len(l.pending) == 0 {
			return l.last
		}
		l.last = <-l.pending
	}
	l.pending = make(chan T, 1)
	go func(answer chan T, last T) { answer <- l.ask(last) }(l.pending, l.last)
	select {
	case l.last = <-l.pending:
		l.pending = nil
	case <-time.After(time.Second):
	}
	return l.last
}
