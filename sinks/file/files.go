package file

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"stationgate/plugins"
	"stationgate/plugins/durable"
)

const (
	partSuffix    = ".part"
	uuidAttribute = "user.stationgate.uuid"
	// Syncs that wait together share one commit of the filesystem's journal.
	syncsAtOnce = 32
)

// files writes each body to a hidden file, syncs it, and only then gives it its name.
type files struct {
	dir    string
	prefix string // of this sink's hidden files
}

func (*files) cost(e *plugins.Envelope) int64 { return inBlocks(int64(len(e.Body))) }

// removeLeftovers removes the hidden files that a crash left. Their bulletins were never confirmed.
func (f *files) removeLeftovers() error {
	return walk(f.dir, func(entry fs.DirEntry) {
		if name := entry.Name(); strings.HasPrefix(name, f.prefix) && strings.HasSuffix(name, partSuffix) {
			_ = os.Remove(filepath.Join(f.dir, name)) // one that stays does no harm
		}
	})
}

func (f *files) write(batch []plugins.Envelope) (err error) {
	stem := filepath.Join(f.dir, f.prefix+rand.Text()+"-")
	part := func(i int) string { return stem + strconv.Itoa(i) + partSuffix }
	defer func() {
		if err != nil {
			_ = f.removeLeftovers() // the first error is the one to tell
		}
	}()
	var writes errgroup.Group
	writes.SetLimit(syncsAtOnce)
	for i := range batch {
		writes.Go(func() error { return writeSynced(part(i), &batch[i]) })
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	for i := range batch {
		if err := f.publish(part(i), &batch[i]); err != nil {
			return err
		}
	}
	return durable.SyncDir(f.dir)
}

// untimedUUID returns the UUID of a bulletin that has no time of its own, and "" for any other. Two such
// bulletins can have the same name and body and still be different readings, so only the UUID shows a repeat.
func untimedUUID(e *plugins.Envelope) string {
	if slices.Contains(e.Headers, plugins.Header{Name: "aux.time", Value: "arrival"}) {
		return e.Get(plugins.UUID)
	}
	return ""
}

func writeSynced(path string, e *plugins.Envelope) error {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	if uuid := untimedUUID(e); uuid != "" {
		// Where the filesystem has no attributes, a repeat costs one more file.
		_ = unix.Setxattr(path, uuidAttribute, []byte(uuid), 0)
	}
	if _, err = out.Write(e.Body); err == nil {
		err = out.Sync()
	}
	return errors.Join(err, out.Close())
}

// publish renames a hidden file to the bulletin's Filename. If another bulletin has that name, it adds a hash
// of this one. That takes one more try however many share the name, and a repeat gets the same name again.
func (f *files) publish(part string, e *plugins.Envelope) error {
	name, uuid := safeName(e.Get(plugins.Filename)), untimedUUID(e)
	err := f.place(part, name, e.Body, uuid)
	if errors.Is(err, fs.ErrExist) {
		sum := sha256.Sum256([]byte(cmp.Or(uuid, string(e.Body))))
		err = f.place(part, tagged(name, hex.EncodeToString(sum[:8])), e.Body, "")
	}
	if errors.Is(err, fs.ErrExist) { // someone has edited that one
		err = f.place(part, tagged(name, rand.Text()[:16]), e.Body, "")
	}
	return err
}

// place renames part to name. If that file exists and is the same bulletin, it removes part instead.
func (f *files) place(part, name string, body []byte, uuid string) error {
	path := filepath.Join(f.dir, name)
	err := renameNew(part, path)
	if errors.Is(err, fs.ErrExist) && (uuid == "" || hasUUID(path, uuid)) && hasContent(path, body) {
		return os.Remove(part)
	}
	return err
}

func hasUUID(path, uuid string) bool {
	value := make([]byte, len(uuid))
	n, err := unix.Lgetxattr(path, uuidAttribute, value)
	return err == nil && string(value[:n]) == uuid
}

// hasContent reports whether the file has just this content, and has it safely on disk.
func hasContent(path string, body []byte) bool {
	in, info, err := openPlain(path, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer in.Close()
	if info.Size() != int64(len(body)) {
		return false
	}
	content := make([]byte, len(body))
	_, err = io.ReadFull(in, content)
	return err == nil && bytes.Equal(content, body) && in.Sync() == nil
}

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
