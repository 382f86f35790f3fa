// Package naming says in which folder, and under which name, a bulletin becomes a file. The file, FTP and
// SFTP sinks share it. Whatever a bulletin's headers hold, its file is visible and lies below the sink's folder.
package naming

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"stationgate/plugins"
)

// PartSuffix ends the name of a file that is still being written.
const PartSuffix = ".part"

// HiddenPrefix starts the names of a sink's own hidden files, and of no other sink's or station's.
func HiddenPrefix(env plugins.Env) string { return "." + Safe(env.Station.ID+"."+env.Name) + "." }

// Tries is how many names Place tries at most. The last is a random one.
const Tries = 3

// Place finds a bulletin its name, and never one that other content has. It calls try with one name after
// another, for as long as that returns fs.ErrExist, which it must unless the name is free or holds this bulletin.
// An equal body shows that, unless uuid is set: the file must then be known to have been written for that UUID.
//
// The first name is the Filename, and the second has a hash added. That takes one more try however many
// bulletins share a Filename, and a repeat gets the same name again.
func Place(e *plugins.Envelope, try func(name, uuid string) error) error {
	name, uuid := Safe(e.Get(plugins.Filename)), UntimedUUID(e)
	err := try(name, uuid)
	if errors.Is(err, fs.ErrExist) {
		sum := sha256.Sum256([]byte(cmp.Or(uuid, string(e.Body))))
		err = try(tagged(name, hex.EncodeToString(sum[:8])), "")
	}
	if errors.Is(err, fs.ErrExist) { // Someone has edited that one.
		err = try(tagged(name, rand.Text()[:16]), "")
	}
	return err
}

// UntimedUUID returns the UUID of a bulletin that has no time of its own, and "" for any other. Two such
// bulletins can have the same name and body and still be different readings, so only the UUID shows a repeat.
func UntimedUUID(e *plugins.Envelope) string {
	if slices.Contains(e.Headers, plugins.Header{Name: "aux.time", Value: "arrival"}) {
		return e.Get(plugins.UUID)
	}
	return ""
}

// longestName leaves room for a tag within the 255 bytes that filesystems allow.
const longestName = 230

// Safe turns any text into the name of one visible file, which a FAT stick or a Windows share
// can hold too, and which a shell's * cannot turn into an option.
func Safe(name string) string {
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
