package spool

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// folder is the spool's locked folder. Every file is reached through its descriptor, so a disk that
// is mounted or unmounted at its path cannot put another spool's files in their place.
type folder struct {
	*os.Root
	dir   string // the configured path
	mount string // the mount point of its disk when it was opened; empty if it was already covered
	lock  *os.File
	info  fs.FileInfo

	isFormat2 bool // this run has marked it so; only the writer looks

	damage exclusive[map[string]time.Time] // damaged files that are not in the damaged folder, and when each was found
}

// lockFolder closes root if it fails.
func lockFolder(root *os.Root) (f *folder, err error) {
	f = &folder{Root: root, dir: root.Name()}
	f.damage.value = map[string]time.Time{}
	if f.lock, err = root.Open("."); err == nil {
		f.info, err = f.lock.Stat()
		err = cmp.Or(err, awaitLock(f.lock), f.failure())
	}
	if err == nil {
		return f, nil
	}
	if f.close(); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("spool %s is locked: is another stationgate running?", f.dir)
	}
	return nil, fmt.Errorf("spool %s: %w", f.dir, err)
}

// awaitLock gives the last holder a moment. If it was killed while starting a plugin, that child has
// the lock until it has been scheduled and can drop it.
func awaitLock(f *os.File) error {
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) || time.Since(began) > 2*time.Second {
			return err
		}
	}
}

func (f *folder) close() { _, _ = f.lock.Close(), f.Close() } // both were only read

// path names a file in a message.
func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) list(name string) ([]fs.DirEntry, error) { return fs.ReadDir(f.FS(), name) }

func (f *folder) sync(name string) error {
	file, err := f.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// tolerantFile reads zeros for the pages that the disk cannot give, and remembers the failure.
type tolerantFile struct {
	*os.File
	size int64
	err  error
}

func (f *folder) openTolerant(name string) (*tolerantFile, error) {
	file, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &tolerantFile{File: file, size: info.Size()}, nil
}

func (f *tolerantFile) ReadAt(p []byte, at int64) (done int, _ error) {
	for done < len(p) {
		n, err := f.File.ReadAt(p[done:], at+int64(done))
		if err != nil && !errors.Is(err, io.EOF) {
			f.err = err
		}
		bad := done + n
		done = min(len(p), bad+pageSize-int((at+int64(bad))%pageSize))
		clear(p[bad:done])
	}
	return done, nil
}

// control calls use with the folder's descriptor, unless that has been closed.
func (f *folder) control(use func(fd int) error) error {
	raw, err := f.lock.SyscallConn()
	if err != nil {
		return err
	}
	return errors.Join(raw.Control(func(fd uintptr) { err = use(int(fd)) }), err)
}

// disk returns the file system's size and free bytes, and whether it has an inode for another file.
// The size is 0 if it will not say.
func (f *folder) disk() (size, free int64, inodes bool) {
	var st unix.Statfs_t
	if f.control(func(fd int) error { return unix.Fstatfs(fd, &st) }) != nil {
		return 0, 0, true
	}
	unit := int64(st.Frsize) //nolint:unconvert // the types vary by architecture
	return int64(st.Blocks) * unit, int64(st.Bavail) * unit, st.Files == 0 || st.Ffree > 0
}

// failure returns an error if the whole disk has stopped answering. What cannot be read then is not damaged.
func (f *folder) failure() error {
	if err := f.lock.Sync(); !isReadOnly(err) && !isNoSpace(err) && !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

// refusal returns an error if the folder is read-only.
func (f *folder) refusal() error {
	return f.control(func(fd int) error { return unix.Faccessat(fd, ".", unix.W_OK, unix.AT_EACCESS) })
}

// isReadOnly is true for a read-only mount, and for a file that has been made immutable.
func isReadOnly(err error) bool { return errors.Is(err, unix.EROFS) || errors.Is(err, unix.EPERM) }

// usedBy returns the room that a file takes, which is less than its size since it ends in a hole.
func (f *folder) usedBy(name string) int64 {
	info, err := f.Stat(name)
	if err != nil {
		return 0 // reading it will tell what is wrong
	}
	return info.Sys().(*syscall.Stat_t).Blocks * 512
}
