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

// The positions. A path ends in NUL, so that looking one up by prefix finds no longer path.
//
//	first-start              the state of the survey for ignore_older
//	since                    the time of the first start, as release 0.0.136 stored it
//	ignored/VERSION/PATH     an ignored file, to be found after a rename
//	slots/PATH/PAGE          in append mode, the rows of a file that has been rewritten
//	file/PATH                a file's record
//	head/FINGERPRINT/PATH    in append mode the same, to be found by content after a rename
//	head/FINGERPRINT/PATH-   the record of what stood at that path before
const (
	firstStartKey = "first-start"
	sinceKey      = "since"
	filePrefix    = "file/"
)

func fileKey(rel string) string { return filePrefix + rel + "\x00" }

func headPrefix(head span) string { return fmt.Sprintf("head/%x-%08x/", head.End, head.Sum) }

func headKey(head span, rel string) string { return headPrefix(head) + rel + "\x00" }

func formerKey(head span, rel string) string { return headKey(head, rel) + "-" }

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

// load fills the index, and returns the folders that its files were in.
func (w *watch) load(ctx context.Context) (homes map[uint64]bool, err error) {
	homes = map[uint64]bool{}
	if w.IgnoreOlder > 0 {
		if err := w.loadFirstStart(ctx); err != nil {
			return nil, err
		}
		w.setCutoff()
	}
	return homes, w.records(filePrefix, func(rel string, r record) {
		// An ignored file is wanted after all if the setting or the first start's clock was put right.
		// A sent file that is still there may have had its removal cut short.
		if homes[r.Home] = true; r.is(ignored) && !w.isOld(r.Mtime) || !r.is(ignored) && w.after() != Leave {
			r.Stamp = unread
		}
		w.index.set(rel, r.Stamp)
	})
}

// forget drops the positions of deleted files. A share that is not mounted looks much the same, so
// a file counts as deleted only if the folder is the one it was in, and what is left of its path is not empty.
func (r *reader) forget(ctx context.Context) error {
	type candidate struct {
		rel          string
		home         uint64
		head, former span
		ignored      string // its key
		rewritten    bool
	}
	var gone []candidate
	present := map[uint64]bool{r.home.Load(): true}
	err := r.records(filePrefix, func(rel string, rec record) {
		if r.index.gone(rel) {
			c := candidate{rel: rel, home: rec.Home, head: rec.Head, former: rec.Former, rewritten: rec.Revision != 0}
			if rec.is(ignored) {
				c.ignored = ignoredPrefix(rec.version) + rel
			}
			gone = append(gone, c)
		} else {
			present[rec.Home] = true
		}
	})
	if err != nil {
		return err
	}
	kept, lived := map[[2]uint32]bool{}, map[string]bool{}
	for _, c := range gone {
		dir := path.Dir(c.rel)
		if _, asked := lived[dir]; !asked {
			r.watchdog.work()
			lived[dir] = r.inhabited(dir)
		}
		// The successor of a rotated file may be long in coming, and must be told from it.
		rotated := false
		if c.head.End > 0 {
			err = r.records(headPrefix(c.head), func(other string, _ record) { rotated = rotated || isNamedAfter(other, c.rel) })
		}
		if err != nil {
			return err
		} else if !present[c.home] || !lived[dir] || rotated {
			kept[r.index.key(c.rel)] = true
			continue
		}
		if r.batch.put(fileKey(c.rel), nil); c.ignored != "" {
			r.batch.put(c.ignored, nil)
		}
		if r.appends() {
			r.batch.put(headKey(c.head, c.rel), nil)
			r.batch.put(formerKey(c.former, c.rel), nil)
		}
		if r.appends() && c.rewritten {
			err = r.forgetSlots(c.rel, func(int64) bool { return false })
		}
		if err := errors.Join(err, r.handOverIfFull(ctx)); err != nil {
			return err
		}
	}
	r.index.dropGone(func(key [2]uint32) bool { return kept[key] })
	return r.flush(ctx)
}

// inhabited reports whether a folder, or the nearest above it that exists, holds anything.
func (w *watch) inhabited(dir string) bool {
	f, err := os.Open(w.full(dir))
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) && dir != "." && w.inhabited(path.Dir(dir))
	}
	defer f.Close()
	_, err = f.Readdirnames(1)
	return err == nil
}
