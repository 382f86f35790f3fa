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

	"stationgate/plugins"
)

// filter decides by name which files and folders are read. Letter case never matters, as on Windows.
type filter struct {
	include, exclude []string
	appends          bool
}

func newFilter(c *Config) *filter {
	f := &filter{appends: c.appends()}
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
		return slices.ContainsFunc(parts[:len(parts)-1], func(part string) bool { return matchesLiterally(part, name, 0) })
	}
	return (!isSystemFolder(name) || slices.ContainsFunc(f.include, named)) && !matches(f.exclude, rel)
}

// matchesLiterally reports whether a pattern matches a path, and matches the character at an index literally.
// It finds out by changing that character, which a wildcard would still match.
func matchesLiterally(pattern, rel string, at int) bool {
	fits := func(rel string) bool { return matches([]string{pattern}, rel) }
	return fits(rel) && !fits(rel[:at]+"\x01"+rel[at+1:]) && (rel[at] != '.' || !fits(rel[:at]+"\x01"+rel[at:]))
}

// hiddenMarks returns the indexes of the characters that mark a path as hidden or temporary, such as a leading dot.
func hiddenMarks(rel string) (at []int) {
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
	byEnd := plugins.IsScratch("x" + name)
	if plugins.IsScratch(name[:1]) || plugins.IsScratch(name) && !byEnd {
		at = append(at, start)
	}
	if byEnd {
		at = append(at, len(rel)-1)
	}
	return at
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
	if name := unpackedName(rel); f.appends && name != rel {
		return !isArchive(name) && !matches(f.exclude, rel) && f.file(name)
	}
	if matches(f.exclude, rel) {
		return false
	}
	// A file that is rotated out of the patterns may end in rows that have not been read.
	rel = strings.ToLower(rel)
	return f.includes(rel) || f.appends && len(f.include) > 0 && f.includes(rotationSuffix.ReplaceAllString(rel, ""))
}

// includes reports whether include admits a path. For a hidden or temporary one, a wildcard is not enough.
func (f *filter) includes(rel string) bool {
	if rel == "" || strings.HasSuffix(rel, "/") { // the name was nothing but a rotation suffix
		return false
	}
	reasons := hiddenMarks(rel)
	if len(reasons) == 0 {
		return len(f.include) == 0 || matches(f.include, rel)
	}
	return slices.ContainsFunc(f.include, func(pattern string) bool {
		return !slices.ContainsFunc(reasons, func(at int) bool { return !matchesLiterally(pattern, rel, at) })
	})
}

// walk visits the ordinary files in and below a folder that pass the filter and are not the gateway's own.
// It visits a folder that cannot be listed with the error.
func (f *filter) walk(ctx context.Context, c *Config, top string, step func(), visit func(rel string, info fs.FileInfo, err error) error) error {
	own, root := c.ownFiles(), c.full(top)+"/" // The slash makes WalkDir follow a link to the folder.
	return filepath.WalkDir(root, func(full string, entry fs.DirEntry, err error) error {
		step()
		rel, _ := filepath.Rel(string(c.Dir), full) // it lies within
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return visit(rel, nil, err)
		case entry.IsDir() && (full != root && !f.folder(rel) || own.has(c.full(rel))):
			return fs.SkipDir
		case entry.Type().IsRegular() && f.file(rel) && !own.has(full):
			if info, err := entry.Info(); err == nil {
				return visit(rel, info, nil)
			}
		}
		return nil
	})
}
