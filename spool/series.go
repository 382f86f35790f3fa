package spool

import (
	"math"
	"slices"
	"time"
)

// series is the duplicate check for records that name their series. It serves a spool that takes thousands of
// series at once, whose hours are too large to be loaded for each late record.
//
// A record that is later than all of its series since firstSeq can only repeat one from before firstSeq. That
// is nearly every record, a backlog's too. What is left is looked up on the disk, minute by minute.
type series struct {
	newest   map[uint64]*newest
	firstSeq uint64
}

// newest is the latest time of a series, and the start of each ID that has come with that time.
type newest struct {
	time int64
	ids  []uint32
}

const (
	mostSeries    = 500_000
	mostAtOneTime = 64
)

// isNew notes a record, and reports whether it certainly differs from all that were noted before.
func (s *series) isNew(rec *Record) bool {
	n, id := s.newest[rec.Series], le.Uint32(rec.ID[:])
	switch {
	case n == nil:
		s.newest[rec.Series] = &newest{rec.Time, []uint32{id}}
	case rec.Time > n.time:
		n.time, n.ids = rec.Time, append(n.ids[:0], id)
	case rec.Time < n.time || len(n.ids) == mostAtOneTime || slices.Contains(n.ids, id):
		return false
	default:
		n.ids = append(n.ids, id)
	}
	return true
}

func minuteOf(unix int64) span { return span{uint64(max(unix, 0)) / 60, uint64(max(unix, 0))/60 + 1} }

// lookUpSeries adds to the cache of IDs those of the group's records in a series that are stored already.
func (w *writer) lookUpSeries(group []*request) {
	if len(w.series.newest) > mostSeries {
		w.series.newest = nil
	}
	var inEarlier, inAll spans // the minutes to search before firstSeq, and everywhere
	for _, req := range group {
		for i := range req.Records {
			rec := &req.Records[i]
			if rec.Series == 0 {
				continue
			}
			if w.series.newest == nil {
				w.series = series{map[uint64]*newest{}, w.queues.NextSeq()}
			}
			if w.series.isNew(rec) {
				inEarlier.add(minuteOf(rec.Time))
			} else {
				inAll.add(minuteOf(rec.Time))
			}
			w.repeats.ids[rec.ID] += 0 // An entry without sinks marks it as sought.
		}
	}
	w.findSought(inEarlier, span{0, w.series.firstSeq})
	w.findSought(inAll, anySeq)
}

// findSought notes the sinks of the stored records, within some minutes and a range of Seq, whose IDs are in
// the cache. It passes over what it cannot read, because to send a record twice is the safe mistake.
func (w *writer) findSought(minutes spans, seqs span) {
	if len(minutes) == 0 {
		return
	}
	search := Search{From: int64(minutes[0].lo * 60), To: int64(minutes[len(minutes)-1].hi*60) - 1}
	isSought := func(k key) bool { _, ok := w.repeats.ids[k.id]; return ok }
	for _, seg := range w.segments.choose(search) {
		if !w.mayHold(seg, minutes, seqs) {
			continue
		}
		_ = retryMoved(func() error {
			v, err := w.segments.view(seg)
			if err != nil {
				return err
			}
			for _, ref := range w.segments.candidates(v.index, search, seqs) {
				if !minutes.overlaps(span{minuteOf(ref.from).lo, minuteOf(ref.to).hi}) {
					continue
				}
				b, err := w.segments.block(v, ref)
				if err != nil {
					return err
				}
				w.noteStored(b, isSought)
			}
			return nil
		})
	}
}

// mayHold reports whether a segment may have a record within the minutes and the range of Seq. It tries the
// cheapest reasons against that first.
func (w *writer) mayHold(seg *segment, minutes spans, seqs span) bool {
	s := w.segments.status(seg)
	sharesHour := func(m span) bool {
		return s.hours.overlaps(span{hourOf(int64(m.lo * 60)), hourOf(int64(m.hi*60)-1) + 1})
	}
	return s.endSeq-uint64(s.records) < seqs.hi && slices.ContainsFunc(minutes, sharesHour) &&
		(seg == w.active || slices.ContainsFunc(minutes, w.minutesOf(seg).overlaps))
}

// minutesOf returns the minutes of a finished segment's records. Keeping them spares reading the indexes of
// a whole hour, which may not all fit in memory.
func (w *writer) minutesOf(seg *segment) spans {
	if seg.minutes != nil {
		return seg.minutes
	}
	var minutes spans
	err := w.segments.eachBlock(seg, everything(false), anySeq, func(b *block) error {
		for _, k := range b.keys {
			minutes.add(minuteOf(k.time))
		}
		return nil
	})
	if err == nil {
		seg.minutes = minutes
	}
	return minutes
}

// firstSpared returns the id of the oldest segment that Limits.SpareNewest spares. They are at most two segments'
// worth, which is an eighth of the quota, so they cannot keep a spool full by themselves.
func (w *writer) firstSpared() uint64 {
	first, room := uint64(math.MaxUint64), 2*w.space.segmentSize()
	if !w.space.limits.Load().SpareNewest {
		return first
	}
	for _, s := range slices.Backward(w.segments.list()) {
		if room -= s.size; room < 0 || s.records > 0 && w.queues.Age()-s.newest > time.Hour {
			break
		}
		first = s.seg.id
	}
	return first
}
