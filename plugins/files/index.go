package files

import (
	"encoding/binary"
	"hash/crc32"
	"hash/maphash"
	"io/fs"
	"sync"
	"syscall"
)

// stamp is a hash of a file's size and times. A file whose stamp is unchanged need not be read.
// One whose stamp has changed is read, and its content decides what is sent.
type stamp uint32

// unread equals no real stamp, so a file that has it in the index is read again.
const unread stamp = 0

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

func checksum(sum uint32, p []byte) uint32 { return crc32.Update(sum, castagnoli(), p) }

// newStamp takes the status-change time too, since a copy may keep both size and mtime.
func newStamp(size, mtime, ctime int64) stamp {
	var b [24]byte
	for i, v := range [...]int64{size, mtime, ctime} {
		binary.LittleEndian.PutUint64(b[8*i:], uint64(v))
	}
	return stamp(max(crc32.ChecksumIEEE(b[:])>>ageBits, 1))
}

func stampOf(info fs.FileInfo) stamp {
	return newStamp(info.Size(), info.ModTime().UnixNano(), system(info).Ctim.Nano())
}

func system(info fs.FileInfo) *syscall.Stat_t {
	st, _ := info.Sys().(*syscall.Stat_t) // which is all that os gives on Linux
	return st
}

// index holds the stamp of each known file in 12 bytes, so that years of them fit in a few MiB.
// An entry's low bits count the sweeps since the file was seen.
type index struct {
	seed    maphash.Seed
	mu      sync.Mutex
	entries map[[2]uint32]uint32
}

const (
	ageBits = 2
	oldAge  = 1<<ageBits - 1
)

func newIndex() *index { return &index{seed: maphash.MakeSeed(), entries: map[[2]uint32]uint32{}} }

func (x *index) key(rel string) [2]uint32 {
	h := maphash.String(x.seed, rel)
	return [2]uint32{uint32(h), uint32(h >> 32)}
}

// see returns a file's stamp, and notes that the file still exists.
func (x *index) see(rel string) (s stamp, known bool) {
	key := x.key(rel)
	x.mu.Lock()
	defer x.mu.Unlock()
	entry, known := x.entries[key]
	if entry&oldAge != 0 {
		x.entries[key] = entry &^ oldAge
	}
	return stamp(entry >> ageBits), known
}

func (x *index) size() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.entries)
}

func (x *index) set(rel string, s stamp) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.entries[x.key(rel)] = uint32(s) << ageBits
}

func (x *index) remove(rel string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.entries, x.key(rel))
}

// age is called after each complete sweep. It reports whether two in a row have missed any file.
func (x *index) age() (anyGone bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for key, entry := range x.entries {
		if entry&oldAge < oldAge {
			entry++
			x.entries[key] = entry
		}
		anyGone = anyGone || entry&oldAge == oldAge
	}
	return anyGone
}

func (x *index) gone(rel string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.entries[x.key(rel)]&oldAge == oldAge
}

// dropGone removes the files that are gone, except those named.
func (x *index) dropGone(except func(key [2]uint32) bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for key, entry := range x.entries {
		if entry&oldAge == oldAge && !except(key) {
			delete(x.entries, key)
		}
	}
}
