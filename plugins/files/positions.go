package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"stationgate/plugins"
)

// These are the keys of the input's positions. A path ends in NUL, so that looking one up by prefix finds no longer path.
//
//	first-start              the state of the survey for ignore_older
//	since                    the time of the first start, as release 0.0.136 stored it
//	ignored/VERSION/PATH     an ignored file, to be found after a rename
//	slots/PATH/PAGE          in append mode, the rows of a file that has been rewritten
//	file/PATH                a file's record
//	head/FINGERPRINT/PATH    in append mode the same, to be found by content after a rename
//	head/FINGERPRINT/PATH-   the record of what stood at that path before
//	archive/VERSION          an archive's record, to be found after renumbering
//	last-archive/PATH        the version of the latest archive that was read of a growing file
//	archives-surveyed/MOUNT  says that the archives which a mount had at first are noted
const (
	firstStartKey = "first-start"
	sinceKey      = "since"
	filePrefix    = "file/"
)

func fileKey(rel string) string { return filePrefix + rel + "\x00" }

func headPrefix(head hashedPrefix) string { return fmt.Sprintf("head/%x-%08x/", head.End, head.Sum) }

func headKey(head hashedPrefix, rel string) string { return headPrefix(head) + rel + "\x00" }

func formerKey(head hashedPrefix, rel string) string { return headKey(head, rel) + "-" }

// pathRecord is a record together with the path that it is stored for.
type pathRecord struct {
	rel string
	record
}

// records visits the records under a prefix, each with its file's path.
func (w *watch) records(prefix string, visit func(rel string, r record)) error {
	return w.intake.Positions(prefix, func(p plugins.Position) error {
		rel, _, _ := strings.Cut(p.Key[len(prefix):], "\x00")
		visit(rel, decodeRecord(p.Value))
		return nil
	})
}

func (w *watch) recordOf(rel string) (found record, err error) {
	if _, known := w.index.see(rel); known {
		err = w.records(fileKey(rel), func(_ string, r record) { found = r })
	}
	return found, err
}

// load fills the index from the records, and returns the inodes that the watched folder had in them.
func (w *watch) load(ctx context.Context) (rootInodes map[uint64]bool, err error) {
	rootInodes = map[uint64]bool{}
	if w.IgnoreOlder > 0 {
		if err := w.loadFirstStart(ctx); err != nil {
			return nil, err
		}
		w.setCutoff()
	}
	return rootInodes, w.records(filePrefix, func(rel string, r record) {
		// An ignored file is wanted after all if the setting or the first start's clock was put right.
		// A sent file that is still there may have had its removal cut short.
		if rootInodes[r.RootInode] = true; r.is(ignored) && !w.isOld(r.Mtime) || !r.is(ignored) && w.after() != Leave {
			r.Stamp = unread
		}
		w.index.set(rel, r.Stamp)
	})
}

// forget drops the positions of deleted files. The files of an unmounted share look deleted too, so a file
// counts only if the watched folder still has its inode, and the nearest folder above the file is not empty.
func (r *reader) forget(ctx context.Context) error {
	var gone []pathRecord
	present := map[uint64]bool{r.rootInode.Load(): true}
	err := r.records(filePrefix, func(rel string, rec record) {
		if r.index.gone(rel) {
			gone = append(gone, pathRecord{rel, rec})
		} else {
			present[rec.RootInode] = true
		}
	})
	if err != nil {
		return err
	}
	kept, nonEmpty := map[[2]uint32]bool{}, map[string]bool{}
	for _, c := range gone {
		dir := path.Dir(c.rel)
		if _, asked := nonEmpty[dir]; !asked {
			r.watchdog.arm()
			nonEmpty[dir] = r.hasEntries(dir)
		}
		// A rotated file's record is kept, since the next file of its name must be told apart from it.
		rotated := false
		if c.Head.End > 0 {
			err = r.records(headPrefix(c.Head), func(other string, _ record) { rotated = rotated || isNamedAfter(other, c.rel) })
		}
		if err != nil {
			return err
		} else if !present[c.RootInode] || !nonEmpty[dir] || rotated {
			kept[r.index.key(c.rel)] = true
			continue
		}
		if r.batch.put(fileKey(c.rel), nil); c.is(ignored) {
			r.batch.put(ignoredPrefix(c.version)+c.rel, nil)
		}
		if r.appends() {
			r.batch.put(headKey(c.Head, c.rel), nil)
			r.batch.put(formerKey(c.Former, c.rel), nil)
		}
		if r.appends() && c.Revision != 0 {
			err = r.forgetSlots(c.rel, func(int64) bool { return false })
		}
		if err := errors.Join(err, r.commitIfFull(ctx)); err != nil {
			return err
		}
	}
	r.index.dropGone(func(key [2]uint32) bool { return kept[key] })
	return r.flush(ctx)
}

// hasEntries reports whether a folder, or the nearest above it that exists, holds anything.
func (w *watch) hasEntries(dir string) bool {
	f, err := os.Open(w.full(dir))
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) && dir != "." && w.hasEntries(path.Dir(dir))
	}
	defer f.Close()
	_, err = f.Readdirnames(1)
	return err == nil
}
