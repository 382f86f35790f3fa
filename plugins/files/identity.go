package files

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"stationgate/plugins/bulletin"
)

// A growing file is known by its content, never by its inode: inodes are reused, and shares make them up.

const (
	readSize      = 256 << 10
	verifyWholeTo = 8 << 20 // a larger file that has grown is checked only at both ends
	mostDonors    = 64
)

// chunks visits the bytes of a file between two offsets, until visit returns false.
func (r *reader) chunks(file *os.File, from, to int64, visit func([]byte) bool) error {
	for from < to {
		r.watchdog.work()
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

// leads reports whether the file's bytes after one span give the checksum of a longer one.
func (r *reader) leads(file *os.File, from, to span) (bool, error) {
	err := r.chunks(file, from.End, to.End, func(p []byte) bool {
		from = span{from.End + int64(len(p)), checksum(from.Sum, p)}
		return true
	})
	return from == to, err
}

// continues reports whether a file still starts with what a record says was sent.
func (r *reader) continues(file *os.File, size int64, rec record, thorough bool) (bool, error) {
	if size < rec.Sent.End || rec.Head.End == 0 && rec.Sent.End > 0 {
		return false, nil
	}
	if same, err := r.leads(file, rec.Last, rec.Sent); !same || err != nil {
		return false, err
	}
	if thorough || rec.Sent.End <= verifyWholeTo || size == rec.Size {
		return r.leads(file, span{}, rec.Last)
	}
	return r.leads(file, span{}, rec.Head)
}

// fingerprint returns the span up to the end of a file's first frame, or none.
func (r *reader) fingerprint(file *os.File, info fs.FileInfo) (head span, err error) {
	cutter, err := r.newCutter(info)
	if err != nil {
		return head, err
	}
	var sum uint32
	err = r.chunks(file, 0, info.Size(), func(p []byte) bool {
		for part := range slices.Chunk(p, 4096) {
			cutter.Feed(part, func(piece bulletin.Piece) {
				if sum = checksum(sum, piece.Raw); piece.Class == bulletin.Frame && head.End == 0 {
					head = span{piece.End, sum}
				}
			})
			if head.End > 0 {
				return false
			}
		}
		return true
	})
	return head, err
}

type donor struct {
	rel string
	record
}

// donors returns the newest records of other files that start with the same frame.
func (r *reader) donors(rel string, head span) (found []donor, err error) {
	trim := func() {
		slices.SortFunc(found, func(a, b donor) int { return cmp.Compare(b.Mtime, a.Mtime) })
		found = found[:min(len(found), mostDonors)]
	}
	err = r.records(headPrefix(head), func(other string, rec record) {
		if other != rel {
			if found = append(found, donor{other, rec}); len(found) > 4*mostDonors {
				trim()
			}
		}
	})
	trim()
	return found, err
}

// inherit returns the record of the file that this one was renamed or copied from. Equal content
// does not show that, since readings recur. In doubt it is another file, and at worst a repeat.
func (r *reader) inherit(rel string, file *os.File, info fs.FileInfo, donors []donor) (best record, err error) {
	for _, d := range donors {
		if d.Sent.End <= best.Sent.End {
			continue
		}
		if same, err := r.continues(file, info.Size(), d.record, true); err != nil {
			return record{}, err
		} else if same && r.descends(rel, info, d) {
			best = d.record
		}
	}
	return best, nil
}

// descends reports whether a file is a rotation of its donor, or the donor itself under another name.
func (r *reader) descends(rel string, info fs.FileInfo, d donor) bool {
	if isNamedAfter(rel, d.rel) {
		return path.Ext(d.rel) != "" || !r.stillHas(d)
	}
	// A rename keeps the mtime, but one in whole seconds may be shared by chance.
	mtime := info.ModTime()
	return info.Size() == d.Size && mtime.UnixNano() == d.Mtime && mtime.Nanosecond() != 0 && !r.stillHas(d)
}

func isNamedAfter(rel, original string) bool {
	suffix, ok := strings.CutPrefix(path.Base(rel), path.Base(original))
	return ok && suffix != "" && rotationSuffix.FindString(suffix) == suffix
}

// stillHas errs towards yes, since that sends a repeat rather than skipping anything.
func (r *reader) stillHas(d donor) bool {
	file, info, err := r.open(d.rel)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	same, err := r.continues(file, info.Size(), d.record, false)
	return same || err != nil
}
