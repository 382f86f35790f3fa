package naming

import (
	"errors"
	"path"
	"slices"
	"strings"

	"stationgate/plugins"
)

// longestValue keeps a folder's name within a filesystem's limit, even if it has three placeholders.
const longestValue = 80

// Folder is a template for the folder that each bulletin goes to.
type Folder struct {
	template plugins.Template
	varies   bool
}

// ParseFolder compiles a path that may have placeholders.
func ParseFolder(text string) (Folder, error) {
	template, err := plugins.ParseTemplate(text)
	_, rest, varies := strings.Cut(text, "{")
	if err == nil && slices.Contains(strings.Split(rest, "/"), "..") {
		err = errors.New("has .. after a placeholder; write the path without it")
	}
	return Folder{template, varies}, err
}

// Varies reports whether the path has a placeholder.
func (f Folder) Varies() bool { return f.varies }

// Of returns a bulletin's folder. No value can add a level to the path, take one away, or hide a folder.
func (f Folder) Of(e *plugins.Envelope) string {
	return path.Clean(f.template.Expand(e, func(value string) string {
		if plugins.IsName(value) && value[0] != '-' {
			return value
		}
		value = Safe(strings.ToValidUTF8(value[:min(len(value), longestValue)], ""))
		if last := value[len(value)-1]; last == '.' || last == ' ' { // FAT and Windows would drop it.
			value += "_"
		}
		return value
	}))
}

// NotObservations returns the kinds whose files are named like observations, and are none.
// A system that collects the files would take them for bad data.
func NotObservations() []string { return []string{plugins.Result, plugins.Report} }
