package file

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"stationgate/plugins"
)

const (
	block       = 4 << 10   // what the smallest file takes on common filesystems
	mostMinFree = 512 << 20 // twice the spool's default reserve, so that the folder stops first
	spareInodes = 1000
)

func inBlocks(size int64) int64 { return (size + block - 1) / block * block }

// mostBytes is more than an envelope takes in either format, and far quicker to find than its cost.
// JSON spends at most six bytes on one.
func mostBytes(e *plugins.Envelope) int64 {
	size := len(e.Body) + len(e.Kind) + len(e.Level) + len(e.Input)
	for _, h := range e.Headers {
		size += len(h.Name) + len(h.Value) + 1
	}
	return 6*int64(size) + block
}

// space keeps the folder within its quota, and away from the end of a disk that the spool may share.
type space struct {
	dir            string
	deep           bool // the folders below dir count too
	quota, minFree int64
	used           int64 // as last measured, plus what was claimed since; -1 before that
}

// room is how much may still be written. full is the error to give once that is used up.
type room struct {
	bytes, files int64
	full         error
}

// claim takes room for the first few bulletins of a batch, and says how many. If that is none, the error
// says why: a plugins.Refusal when the folder is full.
func (s *space) claim(batch []plugins.Envelope, cost func(*plugins.Envelope) int64) (int, error) {
	first := cost(&batch[0])
	room, err := s.onDisk()
	if err != nil {
		return 0, err
	}
	if s.quota > 0 {
		if first > s.quota {
			return 0, plugins.Never(fmt.Errorf("it is larger than the quota of %v", plugins.Size(s.quota)))
		}
		// Other programs only remove files, so the folder needs measuring again only when it seems full.
		if s.used < 0 || s.used+first > s.quota {
			s.used = 0
			if err := s.measure(s.dir); err != nil {
				return 0, err
			}
		}
		if left := s.quota - s.used; left < room.bytes && room.files > 0 {
			room.bytes = left
			room.full = fmt.Errorf("%s has reached its quota of %v: collect its files, or raise quota", s.dir, plugins.Size(s.quota))
		}
	}
	var most int64
	for i := range batch {
		most += mostBytes(&batch[i])
	}
	if s.quota == 0 && most <= room.bytes {
		cost = mostBytes
	}
	fit := 0
	for ; fit < len(batch) && int64(fit) < room.files; fit++ {
		size := cost(&batch[fit])
		if size > room.bytes {
			break
		}
		room.bytes -= size
		s.used += size
	}
	if fit == 0 {
		// The wait says that this is not about the bulletin, so a smaller one that fits does not overtake it.
		return 0, &plugins.Refusal{Err: room.full, Wait: 100 * time.Millisecond}
	}
	return fit, nil
}

func (s *space) onDisk() (room, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(s.dir, &disk); err != nil {
		return room{}, &fs.PathError{Op: "statfs", Path: s.dir, Err: err}
	}
	bytes := func(blocks uint64) int64 { return int64(blocks) * int64(disk.Frsize) } //nolint:unconvert // 32 bits on some machines
	free, keep := bytes(disk.Bavail), s.minFree
	if keep == 0 {
		keep = min(bytes(disk.Blocks)/10, mostMinFree)
	}
	r := room{bytes: free - keep, files: 1 << 30}
	r.full = fmt.Errorf("the disk of %s is nearly full (%v free, and min_free is %v): collect its files, or free some space",
		s.dir, plugins.Size(free), plugins.Size(keep))
	if disk.Files > 0 { // FAT and btrfs have no limit
		r.files = int64(min(disk.Ffree, 1<<30)) - int64(min(disk.Files/10, spareInodes))
	}
	if r.files <= 0 {
		r.bytes, r.full = 0, fmt.Errorf("the disk of %s is nearly out of inodes: collect its files", s.dir)
	}
	return r, nil
}

// measure adds a folder's files to what is used. It passes over what has just been collected.
func (s *space) measure(dir string) error {
	return walk(dir, func(entry fs.DirEntry) {
		if entry.IsDir() && s.deep {
			_ = s.measure(filepath.Join(dir, entry.Name()))
		} else if info, err := entry.Info(); err == nil && !entry.IsDir() && !strings.Contains(entry.Name(), recentSuffix) {
			s.used += inBlocks(info.Size())
		}
	})
}
