package plugins

import (
	"path"
	"strings"
)

// IsScratch reports whether a file's name marks it as hidden, or as a temporary file of an editor,
// a file manager or a copying program. Letter case does not matter.
func IsScratch(name string) bool {
	name = strings.ToLower(name)
	switch path.Ext(name) {
	case ".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp", ".lock":
		return true
	}
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~") || strings.HasSuffix(name, "~") ||
		name == "thumbs.db" || name == "desktop.ini"
}
