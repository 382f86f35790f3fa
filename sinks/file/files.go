package file

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"stationgate/plugins"
	"stationgate/sinks/internal/naming"
)

const (
	uuidAttribute = "user.stationgate.uuid"
	folderTries   = 5 // for one file, while its folder keeps being removed
)

// files writes each body to a hidden file, syncs it, and only then gives it its name. The hidden
// files are all in the root, so that what a crash leaves is found without searching the whole tree.
type files struct {
	*folders
	prefix string // of this sink's hidden files
}

func (*files) cost(e *plugins.Envelope) int64 { return inBlocks(int64(len(e.Body))) }

// removeLeftovers removes the hidden files that a crash left. Their bulletins were never confirmed.
func (f *files) removeLeftovers() error {
	return walk(f.root, func(entry fs.DirEntry) {
		if name := entry.Name(); strings.HasPrefix(name, f.prefix) && strings.HasSuffix(name, naming.PartSuffix) {
			_ = os.Remove(filepath.Join(f.root, name)) // one that stays does no harm
		}
	})
}

func (f *files) write(batch []placed) (err error) {
	stem := f.prefix + rand.Text() + "-"
	part := func(dir string, i int) string { return filepath.Join(dir, stem+strconv.Itoa(i)+naming.PartSuffix) }
	defer func() {
		if err != nil {
			_ = f.removeLeftovers() // the first error is the one to tell
		}
	}()
	if err := together(len(batch), func(i int) error { return writeSynced(part(f.root, i), batch[i].Envelope) }); err != nil {
		return err
	}
	for i, b := range batch {
		err := f.publish(part(f.root, i), b)
		if errors.Is(err, unix.EXDEV) { // Another disk is mounted at the bulletin's folder.
			if err = cmp.Or(os.Remove(part(f.root, i)), writeSynced(part(b.dir, i), b.Envelope)); err == nil {
				err = f.publish(part(b.dir, i), b)
			}
			_ = os.Remove(part(b.dir, i)) // It is there only after an error.
		}
		if err != nil {
			return err
		}
		f.changed(b.dir)
	}
	f.changed(f.root)
	return f.sync()
}

// publish gives a hidden file the bulletin's name. It makes the folder again if a collector has removed it meanwhile.
func (f *files) publish(part string, b placed) error {
	for tries := 1; ; tries++ {
		err := naming.Place(b.Envelope, func(name, uuid string) error { return place(part, filepath.Join(b.dir, name), b.Body, uuid) })
		if !errors.Is(err, fs.ErrNotExist) || tries == folderTries {
			return err
		}
		_ = f.prepare(b.dir) // The next try tells the outcome.
	}
}

func writeSynced(path string, e *plugins.Envelope) error {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	if uuid := naming.UntimedUUID(e); uuid != "" {
		// Where the filesystem has no attributes, a repeat costs one more file.
		_ = unix.Setxattr(path, uuidAttribute, []byte(uuid), 0)
	}
	if _, err = out.Write(e.Body); err == nil {
		err = out.Sync()
	}
	return errors.Join(err, out.Close())
}

// place renames part to path. If that file exists and is the same bulletin, it removes part instead.
func place(part, path string, body []byte, uuid string) error {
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
