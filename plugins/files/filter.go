package files

import (
	"errors"
	"fmt"
	"path"
	"regexp"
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

func (f *filter) folder(rel string) bool {
	switch name := path.Base(rel); name {
	case "lost+found", "$RECYCLE.BIN", "System Volume Information":
		return false
	default:
		return name[0] != '.' && !f.isOwn(rel) && !matches(f.exclude, rel)
	}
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
	name := path.Base(rel)
	if name[0] == '.' || name[0] == '~' || name[len(name)-1] == '~' || strings.EqualFold(name, "Thumbs.db") || strings.EqualFold(name, "desktop.ini") {
		return false
	}
	switch strings.ToLower(path.Ext(name)) {
	case ".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp", ".lock":
		return false
	case ".gz", ".bz2", ".xz", ".zst", ".zip":
		if f.appends {
			return false
		}
	}
	if f.isOwn(rel) || matches(f.exclude, rel) {
		return false
	}
	// A file that is rotated out of the patterns may end in rows that have not been read.
	return len(f.include) == 0 || matches(f.include, rel) || f.appends && matches(f.include, rotationSuffix.ReplaceAllString(rel, ""))
}
