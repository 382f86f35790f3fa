package spool

import (
	"cmp"
	"io"
	"math"
	"slices"
)

// scan is what a finished segment turned out to hold.
type scan struct {
	summary
	index   *index
	head    *head // the newest, if any survives; it is partial only if no whole one does
	damaged bool
	readErr error // the disk would not give all of it, so what is missing may be there yet
}

// entryCopy is one copy of an entry.
type entryCopy struct {
	location
	typ             byte
	commit, attempt uint32
}

// scanSegment reads a segment without bbolt. It passes the state changes, in order, to apply.
func (f *folder) scanSegment(seg *segment, apply func(payload []byte)) *scan {
	file, err := f.openTolerant(seg.name)
	if err != nil {
		return &scan{summary: newSummary(), index: newIndex(), damaged: true, readErr: ignoreMissing(err)}
	}
	defer file.Close()
	found := scanFile(file, file.size, seg.id, apply)
	found.readErr = file.err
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

	var seen []entryCopy
	var newest, newestWhole entryCopy // of the heads
	var whole *head
	findEntries(file, size, id, func(e entry, at int64) {
		s := entryCopy{location{at, e.number, uint32(entryHeader + len(e.payload))}, e.typ, e.commit, e.attempt}
		switch {
		case uint64(e.commit) > committed:
		case e.typ != headEntry && e.typ != partialHeadEntry:
			seen = append(seen, s)
		case e.attempt > newestWhole.attempt:
			h, err := decodeHead(e.payload)
			if h.partial = e.typ == partialHeadEntry; err == nil && !h.partial {
				whole, newestWhole = h, s
			}
			if err == nil && e.attempt > newest.attempt {
				found.head, newest = h, s
			}
		}
	})
	if found.head != nil {
		found.head, found.damaged = found.head.after(whole), found.damaged || whole == nil
	}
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
	slices.SortFunc(seen, func(a, b entryCopy) int {
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(b.attempt, a.attempt))
	})
	seen = slices.CompactFunc(seen, func(a, b entryCopy) bool { return a.number == b.number })

	for _, s := range seen {
		if s.number >= limit {
			break
		}
		unwanted := s.typ == stateEntry && (apply == nil || uint64(s.commit) > trusted)
		if unwanted || found.take(file, id, s.location, apply) == nil {
			found.entries++
		}
	}
	found.damaged = found.damaged || found.entries != limit
	return found
}

// take reads an entry, and applies its state changes or adds its block.
func (found *scan) take(file io.ReaderAt, id uint64, where location, apply func([]byte)) error {
	e, err := readEntry(file, id, where)
	if err == nil && e.typ == stateEntry && apply != nil {
		apply(e.payload)
		return nil
	}
	b, err := decodeBlock(e.payload)
	if err == nil {
		found.add(b)
		found.index.add(b, where)
	}
	return err
}

func readEntry(file io.ReaderAt, id uint64, where location) (entry, error) {
	buf := make([]byte, where.size)
	_, _ = file.ReadAt(buf, where.at) // What cannot be read fails its CRC.
	return parseEntry(buf, id)
}
