package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"stationgate/plugins"
)

// An archive is a compressed rotation of a growing file. It has lost that file's inode and birth time,
// but has kept its mtime. The order of the mtimes therefore tells which file's position it takes over.

const maxUnpacked = 1 << 30

func archivePrefix(v version) string { return fmt.Sprintf("archive/%x-%x/", v.Mtime, v.Size) }

func archiveKey(v version) string { return archivePrefix(v) + fmt.Sprintf("%x-%x", v.Birth, v.Inode) }

// liveName returns the path that a file had before it was rotated.
func liveName(rel string) string { return rotationSuffix.ReplaceAllString(unpackedName(rel), "") }

func lastArchiveKey(rel string) string { return "last-archive/" + liveName(rel) + "\x00" }

// surveyArchives notes the archives that the watched folder, or a mount within it, holds when it is first seen. They are not sent.
func (s *scanner) surveyArchives(ctx context.Context, rel string, dir *os.File, info fs.FileInfo) error {
	if parent := s.folders[path.Dir(rel)]; !s.appends() || rel != "." && (parent == nil || parent.id.device == system(info).Dev) {
		return nil
	}
	mount := fmt.Sprintf("archives-surveyed/%q %x/", s.full(rel), fileSystemOf(dir))
	done, surveyed := fmt.Sprint(mount, system(info).Ino), false // An empty folder may be a mount point that waits for its share.
	err := s.intake.Positions(mount, func(p plugins.Position) error { surveyed = surveyed || p.Key == mount || p.Key == done; return nil })
	if surveyed || err != nil {
		return err
	}
	var found []plugins.Position
	err = s.filter.walk(ctx, s.Config, rel, s.watchdog.arm, func(file string, info fs.FileInfo, err error) error {
		if done = mount; err == nil && isArchive(file) {
			rec := record{version: versionOf(unix.AT_FDCWD, s.full(file), info), Stamp: stampOf(info), RootInode: s.rootInode.Load()}
			found = append(found, plugins.Position{Key: archiveKey(rec.version), Value: rec.encode()})
		}
		return nil
	})
	s.watchdog.disarm()
	if err != nil {
		return err
	}
	return s.intake.Accept(ctx, nil, append(found, plugins.Position{Key: done, Value: []byte{1}}))
}

// readArchive adds to the batch those bulletins of an archive that have not been sent under any name.
func (r *reader) readArchive(ctx context.Context, f *waiting, file *source, own record) (wait time.Duration, err error) {
	p, known := r.newPass(f.rel, r.unpack(file)), false
	err = r.records(archivePrefix(file.version), func(_ string, rec record) {
		if rec.Size = file.Size; p.Stamp == unread && !r.replaced(&rec, file) {
			p.record, known = rec, true
		}
	})
	if err != nil {
		return 0, err
	}
	r.batch.put(headKey(own.Head, f.rel), nil)
	_, followed := r.index.see(unpackedName(f.rel))
	if known || file.Size > 0 && (followed || liveName(f.rel) != unpackedName(f.rel)) {
		p.archiveKey = archiveKey(file.version)
	}
	if p.Stamp != unread || p.archiveKey == "" { // It has been read, or it is no rotation.
		p.version, p.RootInode, p.Stamp = file.version, r.rootInode.Load(), f.stamp
		p.save()
		return 0, nil
	}
	// A compressor sets the mtime last, and then removes its source.
	if wait = settle; idAt(r.full(unpackedName(f.rel))) != (fileID{}) {
		wait = max(wait, r.Quiet.Std())
	}
	if !r.unchangedFor(f, wait) {
		return wait, nil
	}
	if wait, err := p.measure(ctx, f); wait > 0 || err != nil {
		return wait, err
	}
	if !known {
		if err := p.positionArchive(ctx); err != nil {
			return 0, err
		}
		r.batch.put(lastArchiveKey(f.rel), (&record{version: file.version}).encode())
	}
	f.unverified = time.Time{}
	if wait, err = p.readOn(ctx, f, p.record); err != nil {
		return 0, err
	}
	return wait, r.commit(ctx) // The next file may be this one under a new number.
}

// measure finds the size of an archive's content. It also checks all of it, so that no row of a damaged archive is sent.
func (p *pass) measure(ctx context.Context, f *waiting) (wait time.Duration, err error) {
	var size int64
	err = p.chunks(p.file, 0, maxUnpacked+1, func(chunk []byte) bool { size += int64(len(chunk)); return ctx.Err() == nil })
	_, mayPass := errors.AsType[*fs.PathError](err)
	switch p.file.Size = size; {
	case errors.Is(err, io.ErrUnexpectedEOF) && !p.unchangedFor(f, p.patience()):
		return p.patience(), nil
	case err != nil:
		return 0, &fileError{alarm: unreadable, problem: fmt.Sprintf("cannot unpack %q: %v", p.full(p.rel), cause(err)), permanent: !mayPass}
	case size > maxUnpacked:
		return 0, &fileError{alarm: tooLarge, problem: fmt.Sprintf("%q unpacks to over %v, and is read only if you unpack it", p.full(p.rel), plugins.Size(maxUnpacked)), permanent: true}
	}
	return 0, ctx.Err()
}

// positionArchive takes over the position of the file that a new archive was made from. If equal readings
// leave a choice, it takes the position that skips least.
func (p *pass) positionArchive(ctx context.Context) error {
	if err := p.commit(ctx); err != nil { // Only stored records can be looked up.
		return err
	}
	head, _, err := p.fingerprint(p.file)
	if err != nil {
		return p.unreadable(p.rel, err)
	}
	origins, err := p.origins("", head)
	live, liveErr := p.recordOf(liveName(p.rel))
	if err := cmp.Or(err, liveErr); err != nil {
		return err
	}
	var certain, likely record
	for _, d := range origins {
		exact := d.Size == p.file.Size && d.Mtime == p.file.Mtime
		near := path.Dir(d.rel) == path.Dir(p.rel) || live.Inode == 0 && (exact || d.isVaried())
		named := isNamedAfter(p.rel, d.rel) || (exact || d.isVaried()) && path.Base(liveName(d.rel)) == path.Base(liveName(p.rel)) || d.rel == unpackedName(p.rel)
		if !near || !named || !d.isDistinctive() && !p.isNextAfter(&d, exact) {
			continue
		}
		if same, err := p.continues(p.file, &d.record, true); err != nil {
			return p.unreadable(p.rel, err)
		} else if same && (exact || d.isDistinctive()) && d.Sent.End > certain.Sent.End {
			certain = d.record
		} else if same && (likely.Sent.End == 0 || d.Sent.End < likely.Sent.End) {
			likely = d.record
		}
	}
	if p.record = certain; p.Sent.End == 0 {
		p.record = likely
	}
	if p.had, p.Revision = p.record, 0; p.Sent.End > 0 {
		return nil
	}
	p.Generation, p.Facts = p.file.Mtime, live.Facts&(startsRows|neverEnds)
	p.set(endsRows, p.Facts == 0 && head.End > 0)
	// A file that ignore_older left out stays out.
	return p.intake.Positions(fmt.Sprintf("ignored/%x-%x-", p.file.Mtime, p.file.Size), func(plugins.Position) (err error) {
		if p.isOld(p.file.Mtime) {
			p.Tail, err = p.extend(p.file, hashedPrefix{}, p.file.Size)
		}
		return p.unreadable(p.rel, err)
	})
}

// isNextAfter reports whether this archive is the first rotation since a record was made.
func (p *pass) isNextAfter(d *pathRecord, exact bool) bool {
	if isArchive(d.rel) || p.wasArchived(d, p.file) {
		return false
	} else if exact {
		return true
	}
	now, err := p.recordOf(d.rel)
	if err != nil || d.Mtime >= p.file.Mtime || now.version != d.version && now.Mtime < p.file.Mtime {
		return false
	}
	earlier, err := p.newPass(d.rel, nil).hasSibling(&d.record, func(rel string, info fs.FileInfo) bool {
		return isNamedAfter(rel, d.rel) && d.Mtime <= info.ModTime().UnixNano() && info.ModTime().UnixNano() < p.file.Mtime
	})
	return !earlier && err == nil
}

// wasArchived reports whether an archive that is no newer than a file has already taken over a record's position.
func (r *reader) wasArchived(d *pathRecord, file *source) (taken bool) {
	err := r.records(lastArchiveKey(d.rel), func(_ string, last record) { taken = d.Mtime <= last.Mtime && last.Mtime <= file.Mtime })
	return taken || err != nil
}

// copyTime returns when a file was copied from the one in a record. An archive's ctime is no guide
// to that, since it is set later, by compressing and by renumbering.
func copyTime(info fs.FileInfo, own *record) int64 {
	ctime, mtime := system(info).Ctim.Nano(), info.ModTime().UnixNano()
	switch {
	case !isArchive(info.Name()) || ctime <= own.Ctime:
		return ctime
	case mtime == own.Mtime: // The copy kept the original's mtime.
		return max(own.Ctime, mtime) + 1
	}
	return mtime
}
