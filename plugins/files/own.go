package files

import (
	"errors"
	"fmt"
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
	dir := watched{string(c.Dir), followLinks(string(c.Dir))}
	c.own = dir.holds(own...)
	if slices.Contains(c.own, ".") {
		err = errors.New("dir: is also the spool's folder or a sink's, so what the gateway writes would be sent again; give each its own")
	}
	if c.MoveTo != "" {
		movedTo := dir.holds(string(c.MoveTo))
		if slices.Contains(movedTo, ".") && !c.movesInPlace() { // which Validate reports
			err = errors.New("move_to: is the watched folder itself, through a link; name another, or a subfolder of it")
		}
		c.own = append(c.own, movedTo...)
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

// followLinks resolves as much of a path as exists. One on a share that hangs stays as it is.
func followLinks(path string) string {
	found := make(chan string, 1)
	go func() {
		for start, rest := path, ""; ; start, rest = filepath.Dir(start), filepath.Join(filepath.Base(start), rest) {
			if actual, err := filepath.EvalSymlinks(start); err == nil || start == filepath.Dir(start) {
				found <- filepath.Join(actual, rest)
				return
			}
		}
	}()
	select {
	case actual := <-found:
		return actual
	case <-time.After(time.Second):
		return path
	}
}
