package files

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Avoid has the gateway's own files and folders passed over, also by an input that already runs.
// A secret that the patterns let through is an error too: it would be sent as soon as the config ceased to name it.
func (c *Config) Avoid(own, secrets []string) (err error) {
	c.guard.name(own, secrets)
	if c.Dir == "" {
		return nil
	}
	c.guard.look(c)

	dir := newWatched(c)
	folders := dir.holds(own...)
	if slices.Contains(folders, ".") {
		err = errors.New("dir: is also the spool's folder or a sink's, so what the gateway writes would be sent again; give each its own")
	}
	if c.MoveTo != "" {
		movedTo := dir.holds(string(c.MoveTo))
		if slices.Contains(movedTo, ".") && !c.movesInPlace() { // which Validate reports
			err = errors.New("move_to: is the watched folder itself, through a link; name another, or a subfolder of it")
		}
		folders = append(folders, movedTo...)
	}
	patterns := newFilter(c)
	patterns.isOwn = func(rel string) bool { return covers(folders, rel) }
	for _, rel := range dir.holds(secrets...) {
		if patterns.reaches(rel) {
			err = fmt.Errorf("dir: holds the password or certificate file %q, which must never be sent; move that, or add it to exclude", rel)
		}
	}
	return err
}

// guard knows which paths within the watched folder are the gateway's own. Links may be pointed
// elsewhere at any time, so whoever is about to list or read looks again.
type guard struct {
	within atomic.Pointer[[]string]

	mu           sync.Mutex
	own, secrets []string
	// Where those have led. A folder is forgotten when the config is next loaded; an old password is still a secret.
	ownPlaces, secretPlaces map[string]bool
}

func newGuard() *guard {
	g := &guard{ownPlaces: map[string]bool{}, secretPlaces: map[string]bool{}}
	g.within.Store(new([]string))
	return g
}

func (g *guard) name(own, secrets []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.own, g.secrets = own, secrets
	clear(g.ownPlaces)
}

func (g *guard) look(c *Config) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, path := range g.own {
		g.ownPlaces[links.follow(path)] = true
	}
	for _, path := range g.secrets {
		g.secretPlaces[links.follow(path)] = true
	}
	dir := newWatched(c)
	rels := slices.Concat(
		below(dir.spelled, slices.Concat(g.own, g.secrets)...),
		below(dir.actual, slices.Collect(maps.Keys(g.ownPlaces))...),
		below(dir.actual, slices.Collect(maps.Keys(g.secretPlaces))...))
	if c.MoveTo != "" {
		rels = append(rels, dir.holds(string(c.MoveTo))...)
	}
	slices.Sort(rels)
	g.within.Store(new(slices.Compact(rels)))
}

func (g *guard) isOwn(rel string) bool { return covers(*g.within.Load(), rel) }

// covers reports whether rel is one of the paths, or lies below one.
func covers(paths []string, rel string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		rest, found := strings.CutPrefix(rel, path)
		return path == "." || found && (rest == "" || rest[0] == '/')
	})
}

// watched is the folder as the config spells it, and with its links followed.
type watched struct{ spelled, actual string }

func newWatched(c *Config) watched { return watched{string(c.Dir), links.follow(string(c.Dir))} }

// holds returns those of the paths that lie within the folder, either way.
func (f watched) holds(paths ...string) []string {
	rels := below(f.spelled, paths...)
	for _, path := range paths {
		rels = append(rels, below(f.actual, links.follow(path))...)
	}
	return rels
}

// below returns those of the paths that are spelled as within dir, as seen from it.
func below(dir string, paths ...string) (rels []string) {
	for _, path := range paths {
		if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) {
			rels = append(rels, rel)
		}
	}
	return rels
}
