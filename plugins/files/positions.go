package files

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"stationgate/plugins"
)

// The positions. A path ends in NUL, so that looking one up by prefix finds no longer path.
//
//	since                    the time of the first start
//	file/PATH                a file's record
//	head/FINGERPRINT/PATH    in append mode the same, to be found by content after a rename
//	head/FINGERPRINT/PATH-   the record of what stood at that path before
const (
	sinceKey   = "since"
	filePrefix = "file/"
)

func fileKey(rel string) string { return filePrefix + rel + "\x00" }

func headPrefix(head span) string { return fmt.Sprintf("head/%x-%08x/", head.End, head.Sum) }

func headKey(head span, rel string) string { return headPrefix(head) + rel + "\x00" }

func formerKey(head span, rel string) string { return headKey(head, rel) + "-" }

// span is the start of a file, up to End, and its checksum.
type span struct {
	End int64
	Sum uint32
}

// record is what has been sent of one file.
type record struct {
	Stamp stamp
	Home  uint64
	Sent  span

	// Only in append mode:
	Last   span // up to where the last piece in Sent starts
	Head   span // up to the end of the first frame: the file's fingerprint
	Former span // the Head of what stood at this path before
	Tail   span // past Sent, up to the end of what was sent although more of it might follow
	Size   int64
	Mtime  int64
	state  []byte // the cutter's
}

func (r *record) spans() [5]*span { return [...]*span{&r.Sent, &r.Last, &r.Head, &r.Former, &r.Tail} }

const (
	spanSize        = 12
	wholeRecordSize = 12 + spanSize
	fullRecordSize  = 12 + 5*spanSize + 16
)

func (r *record) encode() []byte {
	le := binary.LittleEndian
	b := le.AppendUint64(le.AppendUint32(make([]byte, 0, fullRecordSize+len(r.state)), uint32(r.Stamp)), r.Home)
	for _, s := range r.spans() {
		b = le.AppendUint32(le.AppendUint64(b, uint64(s.End)), s.Sum)
	}
	if r.Size == 0 && r.Former.End == 0 {
		return b[:wholeRecordSize]
	}
	return append(le.AppendUint64(le.AppendUint64(b, uint64(r.Size)), uint64(r.Mtime)), r.state...)
}

// decodeRecord takes what is missing for zero, which at worst has a file read again.
func decodeRecord(value []byte) (r record) {
	var b [fullRecordSize]byte
	if n := copy(b[:], value); n < len(value) {
		r.state = bytes.Clone(value[n:])
	}
	le := binary.LittleEndian
	r.Stamp, r.Home = stamp(le.Uint32(b[:])), le.Uint64(b[4:])
	r.Size, r.Mtime = int64(le.Uint64(b[fullRecordSize-16:])), int64(le.Uint64(b[fullRecordSize-8:]))
	for i, s := range r.spans() {
		at := 12 + i*spanSize
		*s = span{int64(le.Uint64(b[at:])), le.Uint32(b[at+8:])}
	}
	return r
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

// load fills the index, and returns the folders that its files were in.
func (w *watch) load(ctx context.Context) (homes map[uint64]bool, err error) {
	homes = map[uint64]bool{}
	err = w.records(filePrefix, func(rel string, r record) {
		if homes[r.Home] = true; w.after() != Leave {
			r.Stamp = unread // if it is still there, its removal was cut short
		}
		w.index.set(rel, r.Stamp)
	})
	if err != nil || w.IgnoreOlder == 0 {
		return homes, err
	}
	// Counted from now, ignore_older would drop what arrived during a long outage.
	var since time.Time
	if err := w.intake.Positions(sinceKey, func(p plugins.Position) error { return since.UnmarshalText(p.Value) }); err != nil {
		return nil, err
	}
	now := time.Now().UTC()
	if since.IsZero() || since.After(now) && isPlausible(now) {
		if since = now; !isPlausible(now) {
			since = time.Unix(0, 0).UTC() // all is sent now, so there is nothing to leave out later
		}
		err = w.intake.Accept(ctx, nil, []plugins.Position{{Key: sinceKey, Value: []byte(since.Format(time.RFC3339Nano))}})
	}
	if isPlausible(now) {
		w.cutoff = since.Add(-w.IgnoreOlder.Std())
	}
	return homes, err
}

// isPlausible tells a clock that has been put right from one that has lost its battery.
func isPlausible(now time.Time) bool { return now.Year() >= 2025 && now.Year() < 2090 }

// forget drops the positions of deleted files. A share that is not mounted looks much the same, so
// a file counts as deleted only if the folder is the one it was in, and what is left of its path is not empty.
func (r *reader) forget(ctx context.Context) error {
	type candidate struct {
		rel          string
		home         uint64
		head, former span
	}
	var gone []candidate
	present := map[uint64]bool{r.home.Load(): true}
	err := r.records(filePrefix, func(rel string, rec record) {
		if r.index.gone(rel) {
			gone = append(gone, candidate{rel, rec.Home, rec.Head, rec.Former})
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
		if !present[c.home] || !lived[dir] {
			kept[r.index.key(c.rel)] = true
			continue
		}
		r.batch.put(fileKey(c.rel), nil)
		if r.appends() {
			r.batch.put(headKey(c.head, c.rel), nil)
			r.batch.put(formerKey(c.former, c.rel), nil)
		}
		if err := r.handOverIfFull(ctx); err != nil {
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
