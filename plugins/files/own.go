package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Avoid has the gateway's own files and folders passed over. It returns those that lie within Dir.
// A secret there is an error instead: it would be sent as soon as the config ceased to name it.
func (c *Config) Avoid(own, secrets []string) (within []string, err error) {
	if c.Dir == "" {
		return nil, nil
	}
	dir := newWatched(c)
	c.own, c.guarded = dir.holds(own...), slices.Concat(own, secrets)
	if slices.Contains(c.own, ".") {
		err = errors.New("dir: is also the spool's folder or a sink's, so what the gateway writes would be sent again; give each its own")
	}
	if c.MoveTo != "" {
		movedTo := dir.holds(string(c.MoveTo))
		if slices.Contains(movedTo, ".") && !c.movesInPlace() { // which Validate reports
			err = errors.New("move_to: is the watched folder itself, through a link; name another, or a subfolder of it")
		}
		c.own, c.guarded = append(c.own, movedTo...), append(c.guarded, string(c.MoveTo))
	}
	for _, rel := range dir.holds(secrets...) {
		if newFilter(c).reaches(rel) {
			err = fmt.Errorf("dir: holds the password or certificate file %q, which must never be sent; move that, or add it to exclude", rel)
		}
	}
	return c.own, err
}

// watched is the folder as the config spells it, and with its links followed.
type watched struct{ spelled, actual string }

func newWatched(c *Config) watched { return watched{string(c.Dir), followLinks(string(c.Dir))} }

// holds returns those of the paths that lie within the folder, as seen from it.
func (f watched) holds(paths ...string) (rels []string) {
	add := func(dir, path string) {
		if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) && !slices.Contains(rels, rel) {
			rels = append(rels, rel)
		}
	}
	for _, path := range paths {
		add(f.spelled, path)
		add(f.actual, followLinks(path))
	}
	return rels
}

// lookAgain is for when Dir has become another folder, in which the gateway's own files may lie.
func (f *filter) lookAgain(c *Config) {
	if len(c.guarded) > 0 {
		f.later.Store(new(newWatched(c).holds(c.guarded...)))
	}
}

func (f *filter) isOwn(rel string) bool {
	later := *f.later.Load()
	return slices.Contains(f.own, rel) || slices.Contains(later, rel) || slices.Contains(later, ".")
}

// followLinks resolves a path that need not exist yet. One on a share that hangs stays as it is.
func followLinks(path string) string {
	found := make(chan string, 1)
	go func() { found <- resolve(path, new(mostLinks)) }()
	select {
	case actual := <-found:
		return actual
	case <-time.After(time.Second):
		return path
	}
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
