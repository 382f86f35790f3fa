package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// filter decides by name which files and folders are read. Letter case never matters, as on Windows.
type filter struct {
	include, exclude []string
	appends          bool
	isOwn            func(rel string) bool
}

func newFilter(c *Config) *filter {
	f := &filter{appends: c.appends(), isOwn: c.guard.isOwn}
	for _, p := range c.Include {
		f.include = append(f.include, cleanPattern(p))
	}
	for _, p := range c.Exclude {
		f.exclude = append(f.exclude, cleanPattern(p))
	}
	return f
}

// cleanPattern also takes a Windows path's backslashes for slashes.
func cleanPattern(p string) string {
	return path.Clean(strings.ToLower(strings.ReplaceAll(p, `\`, "/")))
}

func validatePatterns(key string, patterns []string) error {
	var errs []error
	for _, p := range patterns {
		if clean := cleanPattern(p); p == "" || path.IsAbs(clean) || !doublestar.ValidatePattern(clean) {
			errs = append(errs, fmt.Errorf(`%s: %q is not a pattern within the folder, such as "*.dat" or "2027*/**"`, key, p))
		}
	}
	return errors.Join(errs...)
}

// matches tries a pattern with a slash on the whole path, and any other on the name.
func matches(patterns []string, rel string) bool {
	for _, p := range patterns {
		subject := rel
		if !strings.Contains(p, "/") {
			subject = path.Base(rel)
		}
		if doublestar.MatchUnvalidated(p, strings.ToLower(subject)) {
			return true
		}
	}
	return false
}

func isSystemFolder(name string) bool {
	return name[0] == '.' || name == "lost+found" || name == "$recycle.bin" || name == "system volume information"
}

func (f *filter) folder(rel string) bool {
	name := strings.ToLower(path.Base(rel))
	named := func(pattern string) bool {
		parts := strings.Split(pattern, "/")
		return slices.ContainsFunc(parts[:len(parts)-1], func(part string) bool { return spellsOut(part, name, 0) })
	}
	return (!isSystemFolder(name) || slices.ContainsFunc(f.include, named)) && !f.isOwn(rel) && !matches(f.exclude, rel)
}

// spellsOut reports whether a pattern matches a path, and has the character at an index in so many words, not by a wildcard.
func spellsOut(pattern, rel string, at int) bool {
	fits := func(rel string) bool { return matches([]string{pattern}, rel) }
	return fits(rel) && !fits(rel[:at]+"\x01"+rel[at+1:]) && (rel[at] != '.' || !fits(rel[:at]+"\x01"+rel[at:]))
}

// unwanted returns, for each reason to leave a path out by default, the index of a character that gives it away.
func unwanted(rel string) (at []int) {
	start := 0
	for folder := range strings.SplitSeq(rel, "/") {
		if start+len(folder) == len(rel) {
			break
		} else if isSystemFolder(folder) {
			at = append(at, start)
		}
		start += len(folder) + 1
	}
	name := rel[start:]
	if name[0] == '.' || name[0] == '~' || name == "thumbs.db" || name == "desktop.ini" {
		at = append(at, start)
	}
	if name[len(name)-1] == '~' || slices.Contains(unfinished, path.Ext(name)) {
		at = append(at, len(rel)-1)
	}
	return at
}

var (
	unfinished = []string{".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp", ".lock"}
	compressed = []string{".gz", ".bz2", ".xz", ".zst", ".zip"}
)

func isCompressed(name string) bool {
	return slices.Contains(compressed, strings.ToLower(path.Ext(name)))
}

// reaches reports whether a scan would come to a file, and read it.
func (f *filter) reaches(rel string) bool {
	for dir := path.Dir(rel); dir != "."; dir = path.Dir(dir) {
		if !f.folder(dir) {
			return false
		}
	}
	return f.file(rel)
}

var rotationSuffix = regexp.MustCompile(`(?i)(?:[.-]\d+|\.bak|\.backup|\.old)+$`)

func (f *filter) file(rel string) bool {
	if f.appends && isCompressed(rel) || f.isOwn(rel) || matches(f.exclude, rel) {
		return false
	}
	// A file that is rotated out of the patterns may end in rows that have not been read.
	rel = strings.ToLower(rel)
	return f.includes(rel) || f.appends && len(f.include) > 0 && f.includes(rotationSuffix.ReplaceAllString(rel, ""))
}

// includes lets through what is left out by default only if a pattern names it outright.
func (f *filter) includes(rel string) bool {
	if rel == "" || strings.HasSuffix(rel, "/") { // the name was nothing but a rotation suffix
		return false
	}
	reasons := unwanted(rel)
	if len(reasons) == 0 {
		return len(f.include) == 0 || matches(f.include, rel)
	}
	return slices.ContainsFunc(f.include, func(pattern string) bool {
		return !slices.ContainsFunc(reasons, func(at int) bool { return !spellsOut(pattern, rel, at) })
	})
}

// walk visits the ordinary files that are let through in and below a folder, and each folder that cannot be listed.
func (f *filter) walk(ctx context.Context, c *Config, top string, step func(), visit func(rel string, info fs.FileInfo, err error) error) error {
	root := c.full(top) + "/" // the slash follows a link to the folder
	return filepath.WalkDir(root, func(full string, entry fs.DirEntry, err error) error {
		step()
		rel, _ := filepath.Rel(string(c.Dir), full) // it lies within
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return visit(rel, nil, err)
		case entry.IsDir() && full != root && !f.folder(rel):
			return fs.SkipDir
		case entry.Type().IsRegular() && f.file(rel):
			if info, err := entry.Info(); err == nil {
				return visit(rel, info, nil)
			}
		}
		return nil
	})
}
