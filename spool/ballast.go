package spool

import (
	"os"

	"golang.org/x/sys/unix"
)

// The ballast is a file that holds a little space, for when another program has taken even the
// reserve. Saving confirmations, and moving held records out of a delivered segment, both need a write.
const ballastFile = "ballast"

// layBallast makes the file once there is room for it. It needs writing.
func (s *Spool) layBallast() {
	size := 4 * min(s.segmentSize(), 4*minSegment)
	if s.ballast || s.active == nil || s.room() < 2*size {
		return
	}
	if file, err := s.folder.OpenFile(ballastFile, os.O_CREATE|os.O_WRONLY, 0o640); err == nil {
		s.ballast = true
		_ = unix.Fallocate(int(file.Fd()), 0, 0, size) // a file system that cannot do this does without
		_ = file.Close()                               // nothing was written
	}
}

// dropBallast reports whether there was any. It needs writing.
func (s *Spool) dropBallast() bool {
	s.ballast = false
	return s.folder.Remove(ballastFile) == nil
}
