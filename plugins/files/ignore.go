package files

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"stationgate/plugins"
)

// ignore_older is applied once, in a survey that marks each old file as ignored. Every other file is
// read, so a wrong clock later on can neither skip a new file nor send an old one.

// firstStart is the state of that survey.
type firstStart struct {
	Time     time.Time // zero until a clock, or the files, have given one
	Upgraded bool      // Time was stored by release 0.0.136, which made no survey
	Surveyed []string  // the mounts that are done; see surveyIfNew
	Unread   []string  // folders that a survey could not list
}

func (w *watch) loadFirstStart(ctx context.Context) error {
	first := &w.first
	err := errors.Join(
		w.intake.Positions(sinceKey, func(p plugins.Position) error { first.Upgraded = true; return first.Time.UnmarshalText(p.Value) }),
		w.intake.Positions(firstStartKey, func(p plugins.Position) error { return json.Unmarshal(p.Value, first) }))
	// A first start in the future was stored under a wrong clock. While the clock is not set, the survey finds a time.
	if now := time.Now(); err == nil && plugins.ClockIsSet(now) && (first.Time.IsZero() || first.Time.After(now)) {
		first.Time = now
		err = w.saveFirstStart(ctx)
	}
	return err
}

func (w *watch) saveFirstStart(ctx context.Context, with ...plugins.Position) error {
	value, err := json.Marshal(w.first)
	if err != nil {
		return err
	}
	w.setCutoff()
	return w.intake.Accept(ctx, nil, append(with, plugins.Position{Key: firstStartKey, Value: value}))
}

func (w *watch) setCutoff() {
	if !w.first.Time.IsZero() {
		w.cutoff.Store(new(w.first.Time.Add(-w.IgnoreOlder.Std())))
	}
}

func (w *watch) isOld(mtime int64) bool {
	cutoff := w.cutoff.Load()
	return cutoff != nil && time.Unix(0, mtime).Before(*cutoff)
}

// surveyIfNew surveys the watched folder, or a mount within it, once for each set of patterns.
// An empty folder may be a mount point that waits for its share, so it is surveyed again if its inode changes.
func (s *scanner) surveyIfNew(ctx context.Context, rel string, dir *os.File, info fs.FileInfo) error {
	parent, unread := s.folders[filepath.Dir(rel)], slices.Contains(s.first.Unread, rel)
	if s.IgnoreOlder == 0 || rel != "." && !unread && (parent == nil || parent.id.device == system(info).Dev) {
		return nil
	}
	mount := fmt.Sprintf("%q %x %08x", rel, fileSystemOf(dir), checksum(0, fmt.Append(nil, s.Dir, s.Include, s.Exclude)))
	emptyMount := fmt.Sprint(mount, " empty ", system(info).Ino)
	if !unread && (slices.Contains(s.first.Surveyed, mount) || slices.Contains(s.first.Surveyed, emptyMount)) {
		return nil
	}
	if s.first.Time.IsZero() {
		// The clock is not set, so the latest change to any file stands for the first start.
		err := s.walk(ctx, rel, func(_ string, v version, _ stamp) error {
			for _, t := range [...]time.Time{time.Unix(0, v.Mtime), time.Unix(0, v.Ctime)} {
				if t.After(s.first.Time) && plugins.ClockIsSet(t) {
					s.first.Time = t
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		s.setCutoff()
	}
	// A file born after the first start is new, unless an upgrade found the whole folder to be a later copy.
	trustBirth := !s.first.Upgraded || !time.Unix(0, versionOf(int(dir.Fd()), "", info).Birth).After(s.first.Time)
	var found []plugins.Position
	done := emptyMount
	err := s.walk(ctx, rel, func(file string, v version, now stamp) error {
		done = mount
		if _, known := s.index.see(file); known || !s.isOld(v.Mtime) || trustBirth && time.Unix(0, v.Birth).After(s.first.Time) {
			return nil
		}
		if found = append(found, s.ignore(file, v, now)...); len(found) < batchItems {
			return nil
		}
		s.watchdog.disarm()
		defer func() { found = found[:0] }()
		return s.saveFirstStart(ctx, found...)
	})
	if err != nil {
		return err
	}
	s.first.Surveyed = append(s.first.Surveyed, done)
	s.first.Unread = slices.DeleteFunc(s.first.Unread, func(other string) bool { return other == rel })
	s.watchdog.disarm()
	return s.saveFirstStart(ctx, found...)
}

// walk visits the files that the patterns let through, in and below a folder.
func (s *scanner) walk(ctx context.Context, top string, visit func(rel string, v version, now stamp) error) error {
	return s.filter.walk(ctx, s.Config, top, s.watchdog.arm, func(rel string, info fs.FileInfo, err error) error {
		switch {
		case err == nil:
			return visit(rel, versionOf(unix.AT_FDCWD, s.full(rel), info), stampOf(info))
		case rel == top:
			return err
		case !slices.Contains(s.first.Unread, rel):
			s.first.Unread = append(s.first.Unread, rel)
		}
		return nil
	})
}

func ignoredPrefix(v version) string {
	return fmt.Sprintf("ignored/%x-%x-%x-%x/", v.Mtime, v.Size, v.Birth, v.Inode)
}

// ignore enters a file in the index as ignored, and returns the positions that say so.
func (w *watch) ignore(rel string, v version, now stamp) []plugins.Position {
	rec := record{version: v, Stamp: now, RootInode: w.rootInode.Load(), Facts: ignored}
	if w.appends() {
		rec.All = w.endOf(rel, v.Size)
	}
	w.index.set(rel, now)
	return []plugins.Position{{Key: fileKey(rel), Value: rec.encode()}, {Key: ignoredPrefix(v) + rel, Value: []byte{1}}}
}

// endOf returns a checksum of the bytes just before an offset. Reading all of an archive would take too long.
func (w *watch) endOf(rel string, size int64) hashedPrefix {
	file, err := w.open(rel)
	if err != nil {
		return hashedPrefix{}
	}
	defer file.Close()
	return hashedPrefix{size, checksum(0, file.before(size, 512))}
}

// staysIgnored reports whether a file is one that the survey left out, under this name or another, and is unchanged.
func (r *reader) staysIgnored(f *waiting, file *source, had *record) (stays bool, err error) {
	if !r.isOld(file.Mtime) {
		return false, nil
	}
	stays = had.is(ignored) && had.Size == file.Size && had.Mtime == file.Mtime && !r.replaced(had, file) && f.events&written == 0
	if !stays && (had.Inode != file.Inode || had.Birth != file.Birth) {
		err = r.intake.Positions(ignoredPrefix(file.version), func(plugins.Position) error { stays = true; return nil })
	}
	if stays {
		r.batch.positions = append(r.batch.positions, r.ignore(f.rel, file.version, f.stamp)...)
	}
	return stays, err
}
