package spool

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
	"slices"
)

// scan is what a finished segment turned out to hold.
type scan struct {
	summary
	index   *index
	head    *head // the newest, if any survives
	damaged bool
	readErr error // the disk would not give all of it, so what is missing may be there yet
}

// watchedFile remembers a failure that its readers have worked around.
type watchedFile struct {
	io.ReaderAt
	err error
}

func (f *watchedFile) ReadAt(p []byte, at int64) (int, error) {
	n, err := f.ReaderAt.ReadAt(p, at)
	if err != nil && !errors.Is(err, io.EOF) {
		f.err = err
	}
	return n, err
}

// sighting is one copy of an entry.
type sighting struct {
	location
	typ             byte
	commit, attempt uint32
}

// scanSegment reads a segment without bbolt. It passes the state changes, in order, to apply.
func (s *Spool) scanSegment(seg *segment, apply func(payload []byte)) *scan {
	file, size, err := s.folder.openSized(seg.name)
	if err != nil {
		return &scan{summary: newSummary(), index: newIndex(), damaged: true, readErr: ignoreMissing(err)}
	}
	defer file.Close()
	watched := &watchedFile{ReaderAt: file}
	found := scanFile(watched, size, seg.id, apply)
	found.readErr = watched.err
	return found
}

func scanFile(file io.ReaderAt, size int64, id uint64, apply func(payload []byte)) *scan {
	tree := readBolt(file, size)
	found := &scan{summary: newSummary(), index: newIndex(), damaged: !tree.sound}
	// A power cut leaves pieces of a commit that never finished. With a meta page gone, though,
	// the last commit cannot be told from such pieces. Its blocks are then taken, since a repeat
	// does no harm, and its state changes are not, since they may speak of blocks that are missing.
	committed, trusted := uint64(math.MaxUint32), uint64(0)
	if tree.metas > 0 {
		committed, trusted = tree.commit+uint64(2-tree.metas), tree.commit
	}

	var seen []sighting
	var newest sighting
	carve(file, size, id, func(e entry, at int64) {
		s := sighting{location{at, e.number, uint32(entryHeader + len(e.payload))}, e.typ, e.commit, e.attempt}
		switch {
		case uint64(e.commit) > committed:
		case e.typ != headEntry:
			seen = append(seen, s)
		case e.attempt > newest.attempt:
			if h, err := decodeHead(e.payload); err == nil {
				found.head, newest = h, s
			}
		}
	})
	if tree.metas == 0 {
		for _, s := range append(seen, newest) {
			trusted = max(trusted, uint64(max(s.commit, 1)-1))
		}
	}
	limit := uint32(math.MaxUint32)
	if found.head != nil && uint64(newest.commit) == committed {
		limit = found.head.entries // any more are from a commit that failed
	} else {
		found.damaged = true
	}
	slices.SortFunc(seen, func(a, b sighting) int {
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(b.attempt, a.attempt))
	})
	seen = slices.CompactFunc(seen, func(a, b sighting) bool { return a.number == b.number })

	var buf []byte
	for _, s := range seen {
		if s.number >= limit {
			break
		}
		found.entries++
		if s.typ == stateEntry && (apply == nil || uint64(s.commit) > trusted) {
			continue
		}
		found.take(file, id, s, &buf, apply)
	}
	found.damaged = found.damaged || found.entries != limit
	return found
}

func (found *scan) take(file io.ReaderAt, id uint64, s sighting, buf *[]byte, apply func([]byte)) {
	e, err := readEntry(file, id, s.location, buf)
	if err == nil && e.typ == stateEntry && apply != nil {
		apply(bytes.Clone(e.payload))
		return
	}
	b, err := decodeBlock(e.payload)
	if err != nil {
		found.entries--
		return
	}
	found.add(b)
	found.index.add(b, s.location)
}

// readEntry reads into buf, which it grows. So the payload lasts until buf is next used.
func readEntry(file io.ReaderAt, id uint64, where location, buf *[]byte) (entry, error) {
	*buf = slices.Grow((*buf)[:0], int(where.size))[:where.size]
	readAround(file, *buf, where.at)
	return parseEntry(*buf, id)
}
