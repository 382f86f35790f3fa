package spool

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
)

const growthStep = 256 << 10

// openBolt keeps the freelist on disk, though that is a page in each commit. Without it a failed commit
// makes bbolt walk the file on a goroutine of its own, where guard cannot catch a fault.
func (f *folder) openBolt(name string, mapSize int, readOnly bool) (*bolt.DB, error) {
	db, err := bolt.Open(name, 0o640, &bolt.Options{
		Timeout: time.Second, PageSize: pageSize, InitialMmapSize: mapSize, NoStatistics: true, ReadOnly: readOnly, OpenFile: f.OpenFile,
	})
	if err == nil {
		db.AllocSize = growthStep
	}
	return db, err
}

// createBolt makes a file that appears under its name only once fill is durable in it.
func (f *folder) createBolt(name string, mapSize int, fill func(*bolt.Tx) error) (*bolt.DB, error) {
	temp := name + tempSuffix
	_ = f.Remove(temp) // left by a crash, if it is there at all
	db, err := f.openBolt(temp, mapSize, false)
	if err == nil {
		err = db.Update(fill)
	}
	if err == nil {
		err = f.Rename(temp, name)
	}
	if err == nil {
		err = f.lock.Sync()
	}
	if err != nil {
		closeBolt(db)
		return nil, errors.Join(err, ignoreMissing(f.Remove(temp)))
	}
	return db, nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// guard turns what bbolt does on a file that is damaged while open, a panic or a SIGBUS, into an error.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: %v", errDamaged, p)
		}
	}()
	return use()
}

// closeBolt does not wait for ever, since a panic can leave bbolt's locks held.
func closeBolt(db *bolt.DB) {
	if db == nil {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = guard(db.Close) // everything was synced as it was committed
	}()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

// boltFile reads version 2 of bbolt's format without trusting it. What cannot be read fails its checks.
type boltFile struct {
	io.ReaderAt
	size int64

	metas                 int // how many of the two are valid; the rest is from the newer
	root, freelist, pages uint64
	commit                uint64

	reached map[uint64]bool
	sound   bool // no fault has been seen
}

const (
	pageHeader, elementSize            = 16, 16
	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketElement, bucketHeader        = 0x01, 16
)

func readBolt(file io.ReaderAt, size int64) *boltFile {
	f := &boltFile{ReaderAt: file, size: size, reached: map[uint64]bool{}}
	for i := range int64(2) {
		page := make([]byte, pageHeader+64)
		_, _ = file.ReadAt(page, i*pageSize)
		meta, sum := page[pageHeader:], fnv.New64a()
		sum.Write(meta[:56])
		if sum.Sum64() != le.Uint64(meta[56:]) || le.Uint64(page) != uint64(i) {
			continue
		}
		if f.metas++; le.Uint64(meta[48:]) >= f.commit {
			f.root, f.freelist, f.pages, f.commit = le.Uint64(meta[16:]), le.Uint64(meta[32:]), le.Uint64(meta[40:]), le.Uint64(meta[48:])
		}
	}
	f.sound = f.metas == 2 && f.pages <= uint64(size/pageSize)
	return f
}

// page returns a page with its overflow, or nil if it is out of range, misplaced or already reached.
func (f *boltFile) page(id uint64) []byte {
	end := min(f.pages, uint64(f.size/pageSize))
	if id < 2 || id >= end {
		return nil
	}
	page := make([]byte, pageSize)
	_, _ = f.ReadAt(page, int64(id)*pageSize)
	length := 1 + uint64(le.Uint32(page[12:]))
	if le.Uint64(page) != id || length > end-id {
		return nil
	}
	for i := id; i < id+length; i++ {
		if f.reached[i] {
			return nil
		}
		f.reached[i] = true
	}
	page = append(page, make([]byte, (length-1)*pageSize)...)
	_, _ = f.ReadAt(page[pageSize:], int64(id+1)*pageSize)
	return page
}

// walk visits the values that the newest commit can reach, in any bucket, and leaves sound set only
// if bbolt can safely open the file.
func (f *boltFile) walk(visit func(key, value []byte)) {
	f.walkPage(f.page(f.root), 0, visit)
	free := f.page(f.freelist)
	if free == nil || le.Uint16(free[8:]) != freelistPage {
		f.sound = false
		return
	}
	count, ids := uint64(le.Uint16(free[10:])), free[pageHeader:]
	if count == 0xffff {
		count, ids = le.Uint64(ids), ids[8:]
	}
	f.sound = f.sound && count <= uint64(len(ids)/8)
	for i := uint64(0); f.sound && i < count; i++ {
		id := le.Uint64(ids[8*i:])
		f.sound = id >= 2 && id < f.pages && !f.reached[id]
		f.reached[id] = true
	}
	// A page that is neither in the tree nor free shows that a count was damaged.
	f.sound = f.sound && uint64(len(f.reached))+2 == f.pages
}

// walkPage returns the page's first key.
func (f *boltFile) walkPage(page []byte, depth int, visit func(key, value []byte)) (first []byte) {
	if len(page) < pageHeader || depth > 32 {
		f.sound = false
		return nil
	}
	flags, count := le.Uint16(page[8:]), int(le.Uint16(page[10:]))
	if (flags != leafPage && flags != branchPage) || (count == 0 && len(page) >= pageSize) || pageHeader+count*elementSize > len(page) {
		f.sound = false
		return nil
	}
	for i := range count {
		element := page[pageHeader+i*elementSize:]
		word := func(n int) uint64 { return uint64(le.Uint32(element[4*n:])) }
		at, keySize, valueSize := word(1), word(2), word(3)
		if flags == branchPage {
			at, keySize, valueSize = word(0), word(1), 0
		}
		if at+keySize+valueSize > uint64(len(element)) {
			f.sound = false
			continue
		}
		key, value := element[at:at+keySize], element[at+keySize:at+keySize+valueSize]
		if i == 0 {
			// The first key follows the last element, which shows that their count is right.
			first, f.sound = key, f.sound && at == uint64(count*elementSize)
		}
		switch {
		case flags == branchPage:
			if string(f.walkPage(f.page(le.Uint64(element[8:])), depth+1, visit)) != string(key) {
				f.sound = false
			}
		case word(0)&bucketElement == 0:
			visit(key, value)
		case len(value) < bucketHeader:
			f.sound = false
		case le.Uint64(value) == 0: // a small bucket's page stands inside its value
			f.walkPage(value[bucketHeader:], depth+16, visit)
		default:
			f.walkPage(f.page(le.Uint64(value)), depth+1, visit)
		}
	}
	return first
}
