package files

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Avoid has the gateway's own files and folders passed over. It returns those that a running input must know:
// what lies within Dir, and what a link could bring there.
// A secret within Dir is an error instead: it would be sent as soon as the config ceased to name it.
func (c *Config) Avoid(own, secrets []string) (atRisk []string, err error) {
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
	atRisk = slices.Clone(c.own)
	for _, path := range slices.Sorted(slices.Values(c.guarded)) {
		actual := links.follow(path)
		if actual != path {
			c.guarded = append(c.guarded, actual) // it stays guarded if the link is pointed elsewhere
		}
		if actual != path || dir.actual != dir.spelled {
			atRisk = append(atRisk, path)
		}
	}
	return atRisk, err
}

// watched is the folder as the config spells it, and with its links followed.
type watched struct{ spelled, actual string }

func newWatched(c *Config) watched { return watched{string(c.Dir), links.follow(string(c.Dir))} }

// holds returns those of the paths that lie within the folder, as seen from it.
func (f watched) holds(paths ...string) (rels []string) {
	add := func(dir, path string) {
		if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) && !slices.Contains(rels, rel) {
			rels = append(rels, rel)
		}
	}
	for _, path := range paths {
		add(f.spelled, path)
		add(f.actual, links.follow(path))
	}
	return rels
}

// lookAgain follows the links anew: one that is pointed elsewhere may bring the gateway's own files into Dir.
func (f *filter) lookAgain(c *Config) {
	f.looking.Lock()
	defer f.looking.Unlock()
	if len(c.guarded) > 0 {
		f.own.Store(new(newWatched(c).holds(c.guarded...)))
	}
}

// isOwn reports whether rel is one of the gateway's own files and folders, or lies below one.
func (f *filter) isOwn(rel string) bool {
	return slices.ContainsFunc(*f.own.Load(), func(own string) bool {
		rest, found := strings.CutPrefix(rel, own)
		return own == "." || found && (rest == "" || rest[0] == '/')
	})
}
