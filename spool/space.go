package spool

import (
	"cmp"
	"errors"
	"math"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Limits says how much the spool may keep.
type Limits struct {
	Keep       time.Duration // how long delivered records stay
	Quota      int64         // 0 is none
	Reserve    int64         // free space that it leaves alone; 0 is 5% of the disk, up to 256 MiB
	DropOldest bool          // when full, delete undelivered records rather than refuse new ones
	// SpareNewest has a full spool refuse new records for up to an hour, rather than delete the newest delivered
	// ones. The duplicate check then still knows them, if they come again after a crash.
	SpareNewest bool

	// Expendable reports whether a held record may be deleted when there is no other room. Nil keeps all.
	Expendable func(Record) bool
}

const (
	minSegment = 64 << 10
	maxSegment = 16 << 20
)

// space owns the limits, and says how much room they leave.
type space struct {
	folder      *folder
	segments    *segments
	maintenance *schedule
	diskSize    int64
	limits      atomic.Pointer[Limits]
}

// SetLimits changes the limits.
func (sp *space) SetLimits(limits Limits) {
	sp.limits.Store(&limits)
	sp.maintenance.within(0)
}

// segmentSize is small enough that unlinking one segment frees only a little of what is allowed.
func (sp *space) segmentSize() int64 {
	size := min(maxSegment, sp.diskSize/32)
	if quota := sp.limits.Load().Quota; quota > 0 {
		size = min(size, quota/16)
	}
	return max(size, minSegment)
}

// BatchLimit returns how many bytes a batch should have at most, so that it does not outgrow a segment.
func (sp *space) BatchLimit() int { return int(sp.segmentSize() / 2) }

// room returns how many more bytes the limits allow.
func (sp *space) room() int64 {
	size, free, _ := sp.folder.disk()
	if size == 0 {
		free = math.MaxInt64 // If the disk will not say, a write will.
	}
	limits := sp.limits.Load()
	free -= cmp.Or(limits.Reserve, min(sp.diskSize/20, 256<<20))
	if limits.Quota > 0 {
		return min(free, limits.Quota-sp.segments.bytes.Load())
	}
	return free
}

func isNoSpace(err error) bool {
	// bbolt flattens the errors of growing a file into text.
	return err != nil && (errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || strings.Contains(err.Error(), unix.ENOSPC.Error()))
}

// The ballast is a file that holds a little space, for when another program has taken even the
// reserve. Saving confirmations, and moving held records out of a delivered segment, both need a write.
const ballastFile = "ballast"

// makeBallast makes the file once there is room for it.
func (w *writer) makeBallast() {
	if !w.hasBallast && w.active != nil && w.space.room() >= 2*w.ballastSize() {
		w.writeBallast()
	}
}

func (w *writer) ballastSize() int64 { return 4 * min(w.space.segmentSize(), 4*minSegment) }

func (w *writer) writeBallast() {
	if file, err := w.folder.OpenFile(ballastFile, os.O_CREATE|os.O_WRONLY, 0o640); err == nil {
		w.hasBallast = true
		_ = unix.Fallocate(int(file.Fd()), 0, 0, w.ballastSize()) // A file system that cannot do this does without.
		_ = file.Close()                                          // Nothing was written.
	}
}

// dropBallast reports whether there was any.
func (w *writer) dropBallast() bool {
	w.hasBallast = false
	return w.folder.Remove(ballastFile) == nil
}

// Usage is how much the spool holds, and what has gone wrong with it.
type Usage struct {
	Records   int64
	Bytes     int64
	Room      int64   // what undelivered records could still fill
	Rate      float64 // bytes a second, since the oldest record was stored; 0 if that is short
	Dropped   int64   // by Limits.DropOldest, counting each sink's
	Lost      int64   // to damage, counting each sink's
	Discarded int64   // held records that were expendable
}

// Usage returns the present figures. It reads no file.
func (s *Spool) Usage() Usage {
	c := s.counters()
	u := Usage{Room: s.room(), Dropped: c.dropped, Lost: c.lost, Discarded: c.discarded}
	var period time.Duration
	for _, seg := range s.segments.list() {
		u.Records, u.Bytes = u.Records+seg.records, u.Bytes+seg.size
		if seg.records > 0 {
			period = max(period, s.Age()-seg.oldest)
		}
		if seg.owed == 0 {
			u.Room += seg.size - seg.size*seg.held/max(seg.records, 1)
		}
	}
	if period > 10*time.Minute {
		u.Rate = float64(u.Bytes) / period.Seconds()
	}
	u.Room = max(u.Room, 0)
	return u
}
