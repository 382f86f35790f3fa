package files

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"stationgate/plugins/bulletin"
)

const (
	readSize        = 256 << 10
	verifyPerMinute = 8 << 20 // So many bytes of a growing file are read again each minute, to notice a rewrite.
	maxOrigins      = 64
)

func verifyWithin(size int64) time.Duration { return time.Duration(size/verifyPerMinute) * time.Minute }

// before returns up to n bytes that end at an offset, or fewer if they cannot be read.
func (s *source) before(end, n int64) []byte {
	p := make([]byte, min(n, end))
	read, _ := s.ReadAt(p, end-int64(len(p)))
	return p[:read]
}

// chunks visits the bytes of a file between two offsets, until visit returns false.
func (r *reader) chunks(file *source, from, to int64, visit func([]byte) bool) error {
	for from < to {
		r.watchdog.arm()
		want := int(min(to-from, readSize))
		r.buf = slices.Grow(r.buf[:0], want)[:want]
		n, err := file.ReadAt(r.buf, from)
		if from += int64(n); !visit(r.buf[:n]) || errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// extend adds a file's bytes to a prefix, up to an offset or the file's end.
func (r *reader) extend(file *source, from hashedPrefix, end int64) (hashedPrefix, error) {
	err := r.chunks(file, from.End, end, func(p []byte) bool {
		from = from.with(p)
		return true
	})
	return from, err
}

// extendsTo reports whether the file's bytes extend one prefix to another.
func (r *reader) extendsTo(file *source, from, to hashedPrefix) (bool, error) {
	got, err := r.extend(file, from, to.End)
	return got == to, err
}

// continues reports whether a file still starts with what a record says was sent. Unless thorough
// is set, it compares only the first frame and the last piece.
func (r *reader) continues(file *source, rec *record, thorough bool) (bool, error) {
	if file.Size < rec.Sent.End || rec.Head.End == 0 && rec.Sent.End > 0 {
		return false, nil
	}
	if same, err := r.extendsTo(file, rec.Last, rec.Sent); !same || err != nil {
		return false, err
	}
	if thorough {
		return r.extendsTo(file, hashedPrefix{}, rec.Last)
	}
	return r.extendsTo(file, hashedPrefix{}, rec.Head)
}

// fingerprint returns a file's prefix up to the end of its first frame, and that frame's time. Both may be zero.
func (r *reader) fingerprint(file *source) (head hashedPrefix, first int64, err error) {
	cutter, err := r.newCutter(file, nil)
	if err != nil {
		return head, first, err
	}
	var sum uint32
	err = r.chunks(file, 0, file.Size, func(p []byte) bool {
		for part := range slices.Chunk(p, 4096) {
			cutter.Feed(part, func(piece bulletin.Piece) {
				if sum = checksum(sum, piece.Raw); piece.Class == bulletin.Frame && head.End == 0 {
					head = hashedPrefix{piece.End, sum}
				}
				if at := piece.Bulletin.Observed; piece.Class == bulletin.Frame && first == 0 && !at.IsZero() {
					first = at.Unix()
				}
			})
			if head.End > 0 {
				return false
			}
		}
		return true
	})
	return head, first, err
}

// origins returns the newest records of other files that start with the same frame.
func (r *reader) origins(rel string, head hashedPrefix) (found []pathRecord, err error) {
	trim := func() {
		slices.SortFunc(found, func(a, b pathRecord) int { return cmp.Compare(b.Mtime, a.Mtime) })
		found = found[:min(len(found), maxOrigins)]
	}
	err = r.records(headPrefix(head), func(other string, rec record) {
		if other != rel {
			if found = append(found, pathRecord{other, rec}); len(found) > 4*maxOrigins {
				trim()
			}
		}
	})
	trim()
	return found, err
}

// originalRecord returns the record of the file that this one was renamed or copied from. Equal content
// does not show that, since readings recur. In doubt it is another file, and at worst a repeat.
func (r *reader) originalRecord(rel string, file *source, origins []pathRecord) (best record, err error) {
	for _, d := range origins {
		if d.Sent.End <= best.Sent.End || slices.ContainsFunc(origins, func(other pathRecord) bool { return other.supersedes(&d, file) }) {
			continue
		}
		if same, err := r.continues(file, &d.record, true); err != nil {
			return record{}, err
		} else if same && r.comesFrom(rel, file, &d) {
			best = d.record
		}
	}
	return best, nil
}

// supersedes chooses between two records of one file that was truncated and filled with equal readings.
// The one that counts is the latest from before the rename or the copy, and in doubt the one that skips less.
func (d *pathRecord) supersedes(other *pathRecord, file *source) bool {
	if d.Birth == 0 || d.Birth != other.Birth || d.Inode != other.Inode || other.isDistinctive() {
		return false
	}
	copied, later := d.Birth != file.Birth || d.Inode != file.Inode, max(d.Ctime, other.Ctime)
	switch {
	case d.Ctime == other.Ctime, copied && later == file.Ctime:
		return d.Sent.End < other.Sent.End
	case copied && later > file.Ctime:
		return d.Ctime < other.Ctime
	}
	return d.Ctime > other.Ctime
}

// comesFrom reports whether a file is the one in a record under another name, or a rotated copy of it.
func (r *reader) comesFrom(rel string, file *source, d *pathRecord) bool {
	births, distinctive := d.Birth != 0 && file.Birth != 0, d.isDistinctive()
	switch {
	case births && d.Birth == file.Birth && d.Inode == file.Inode:
		return true
	case !distinctive && r.wasArchived(d, file):
		return false
	case isNamedAfter(rel, d.rel) && births && !distinctive:
		return file.Birth > d.Birth && r.isCopy(rel, d) // An older file is the one that was rotated away to make room.
	case isNamedAfter(rel, d.rel):
		return path.Ext(d.rel) != "" || !r.startsWithSent(d.rel, &d.record)
	case births && d.Birth != file.Birth && !distinctive:
		return false
	}
	// A rename keeps the mtime, but one in whole seconds may be shared by chance.
	return file.Size == d.Size && file.Mtime == d.Mtime && file.Mtime%int64(time.Second) != 0 && !r.startsWithSent(d.rel, &d.record)
}

// isCopy reports whether a new file with a rotation suffix is a copy of the one in a record, rather than
// a later file with equal readings. That is so if the original is still in place, and has no other new copy.
func (r *reader) isCopy(rel string, d *pathRecord) bool {
	original, err := r.open(d.rel)
	if err != nil {
		return false
	}
	defer original.Close()
	if known, taken := r.copies[d.rel]; original.Birth != d.Birth || taken && known != rel {
		return false
	}
	r.copies[d.rel] = rel
	return true
}

// isNamedAfter reports whether a file's name is that of the original plus a rotation suffix.
func isNamedAfter(rel, original string) bool {
	suffix, ok := strings.CutPrefix(path.Base(unpackedName(rel)), path.Base(original))
	return ok && suffix != "" && rotationSuffix.FindString(suffix) == suffix
}

// startsWithSent reports whether a file starts with what a record says was sent. It errs towards yes, since
// that sends a repeat rather than skipping anything.
func (r *reader) startsWithSent(rel string, rec *record) bool {
	file, err := r.open(rel)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	same, err := r.continues(r.unpack(file), rec, rec.Sent.End <= verifyPerMinute)
	return same || err != nil
}
