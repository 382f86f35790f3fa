package files

import (
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// version is a file as the file system describes it. Equal readings are common, so content alone
// cannot tell a file that was left alone from one that was written again.
type version struct {
	Size, Mtime, Ctime int64 // Ctime is 0 in a record of release 0.0.136
	Birth              int64 // 0 where the file system keeps none
	Inode              int64
	Access             int64 // a hash of the mode, the owner and the number of links
}

// versionOf describes the file that has a name within an open folder, or with no name the open file itself.
func versionOf(fd int, name string, info fs.FileInfo) version {
	st := system(info)
	v := version{
		Size: info.Size(), Mtime: info.ModTime().UnixNano(), Ctime: st.Ctim.Nano(), Inode: int64(st.Ino),
		Access: int64(newStamp(int64(st.Mode), int64(st.Uid)<<32|int64(st.Gid), int64(st.Nlink))),
	}
	var x unix.Statx_t
	if unix.Statx(fd, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &x) == nil && x.Mask&unix.STATX_BTIME != 0 {
		v.Birth = time.Unix(x.Btime.Sec, int64(x.Btime.Nsec)).UnixNano()
	}
	return v
}

// source is an open file, as it was when it was opened.
type source struct {
	*os.File
	version
	info    fs.FileInfo
	content io.ReaderAt // the file, or what it unpacks to
}

func (s *source) ReadAt(p []byte, offset int64) (int, error) { return s.content.ReadAt(p, offset) }

// shrank reports whether the file has been truncated since it was opened. What is read then may be the next file's.
func (s *source) shrank() bool {
	now, err := s.Stat()
	return err == nil && now.Size() < s.info.Size()
}

// fileSystem is the type of a file system, or 0 if that is unknown.
type fileSystem uint32

func fileSystemOf(file *os.File) fileSystem {
	var st unix.Statfs_t
	_ = unix.Fstatfs(int(file.Fd()), &st) // a failure leaves 0
	return fileSystem(st.Type)
}

// isLocal reports whether every change passes through this kernel, and so is notified.
func (t fileSystem) isLocal() bool {
	return t.isExact() || t == unix.MSDOS_SUPER_MAGIC || t == unix.EXFAT_SUPER_MAGIC
}

// isExact reports whether inodes and times outlast a remount, and change only when the file does.
func (t fileSystem) isExact() bool {
	const zfsMagic = 0x2fc12fc1
	switch t {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, zfsMagic,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return true
	}
	return false
}

// updateRecord brings a record up to date with the file that has been read.
func (r *reader) updateRecord(rec *record, f *waiting, now version) {
	age := time.Duration(now.Ctime - now.Mtime)
	rec.set(timedByWrite, age >= 0 && age < time.Second || rec.is(timedByWrite) && rec.Mtime == now.Mtime)
	rec.version, rec.RootInode, f.events = now, r.rootInode.Load(), 0
}

// replaced reports whether another file has taken the place of the one in a record.
func (r *reader) replaced(had *record, now *source) bool {
	sameRoot := had.RootInode == r.rootInode.Load()
	switch {
	case had.Size == now.Size && had.Mtime == now.Mtime && (!sameRoot || had.Ctime == 0):
		return false // the folder as a whole was copied, or restored from a backup
	case had.Ctime == 0:
		return had.Mtime != 0 && now.Birth > had.Mtime
	case had.Birth != 0 && now.Birth != 0 && had.Birth != now.Birth:
		return true
	case had.Inode == now.Inode || !sameRoot:
		return false
	}
	t := fileSystemOf(now.File)
	return t.isExact() || t == unix.NFS_SUPER_MAGIC // the others may make inodes up
}

// overwritten reports whether a file that has kept its content was written again, rather than
// only touched. Where nothing tells the two apart it says yes. An answer that is not final may
// change if the writer goes on, or once its notifications have come.
func (r *reader) overwritten(had *record, f *waiting, now *source) (yes, final bool) {
	sameMtime, sameRoot := had.Mtime == now.Mtime, had.RootInode == r.rootInode.Load()
	switch {
	case had.Stamp == f.stamp, sameMtime && (had.Ctime == now.Ctime || !sameRoot || had.Ctime != 0 && had.Access != now.Access):
		return false, true
	case had.is(timedByWrite) && now.Mtime != now.Ctime && time.Duration(now.Ctime-had.Ctime).Abs() < settle/2:
		return false, true // the writer set the times of what it had just written
	case f.events == touched:
		return false, false
	case had.Mtime == 0 && had.Ctime == 0: // of a whole file, release 0.0.136 kept only the stamp
		return sameRoot && had.Stamp != newStamp(now.Size, now.Mtime, now.Mtime), false
	case sameMtime:
		return f.events&written != 0 || had.Ctime != 0 && !had.is(timedByWrite) && fileSystemOf(now.File).isExact(), false
	}
	// A share may set the mtime of a growing file long after the write.
	return !had.is(grew) || fileSystemOf(now.File).isLocal(), false
}

// nextRevision derives the number from the file's ctime, so that none is used twice even if a record is lost.
func nextRevision(last int64, now version) int64 { return max(last+1, now.Ctime) }
