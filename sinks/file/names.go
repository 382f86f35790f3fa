package file

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// longestName leaves room for a tag within the 255 bytes that filesystems allow.
const longestName = 230

// safeName turns any text into the name of one visible file, which a FAT stick or a Windows share
// can hold too, and which a shell's * cannot turn into an option.
func safeName(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || strings.ContainsRune(`/\:*?"<>|`, r) {
			return '_'
		}
		return r
	}, name)
	if name == "" || name[0] == '.' || name[0] == '-' {
		name = "_" + name
	}
	if len(name) > longestName {
		stem, ending := splitEnding(name)
		name = strings.ToValidUTF8(stem[:longestName-len(ending)], "") + ending
	}
	return name
}

// tagged adds a last free field to a name. The correction mark and the extensions stay at the end,
// where a receiver of QX/T 129 names looks for them.
func tagged(name, tag string) string {
	stem, ending := splitEnding(name)
	return stem + "_" + tag + ending
}

var endingPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(-[Cc][Cc][A-Za-z])?(\.[A-Za-z0-9]{1,8}){0,2}$`)
})

func splitEnding(name string) (stem, ending string) {
	at := endingPattern().FindStringIndex(name)[0]
	return name[:at], name[at:]
}
