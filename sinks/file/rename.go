package file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// renameNew renames a file, unless the new name is taken: then the error is fs.ErrExist.
func renameNew(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if err == nil {
		return nil
	} else if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	// NFS and FUSE lack that flag, so use a hard link there.
	if err = os.Link(from, to); err == nil {
		return os.Remove(from)
	} else if !errors.Is(err, unix.EPERM) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// exFAT and FAT through FUSE have no links either. Looking first is safe from all but other programs.
	lookingFirst.Lock()
	defer lookingFirst.Unlock()
	if _, err = os.Lstat(to); err == nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: fs.ErrExist}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(from, to)
}

// lookingFirst keeps two sinks with one folder from finding the same name free.
var lookingFirst sync.Mutex

const (
	fatLimit = "a FAT folder holds about 13,000 files"
	fatMend  = "give dir a new folder that ends in /{yyyy}-{MM}-{dd}, or format the disk as exFAT"
)

func isFAT(dir string) bool {
	var disk unix.Statfs_t
	return unix.Statfs(dir, &disk) == nil && disk.Type == unix.MSDOS_SUPER_MAGIC
}

// explainFull names the cause if a folder has no room for a name, though its disk has room for the file.
// The kernel's FAT then says that there is no space, and the one for FUSE that it is not permitted.
func explainFull(dir string, err error) error {
	var disk unix.Statfs_t
	if err == nil || unix.Statfs(dir, &disk) != nil || disk.Bavail < disk.Blocks/20 || disk.Files > 0 && disk.Ffree == 0 {
		return err
	}
	if disk.Type == unix.MSDOS_SUPER_MAGIC && errors.Is(err, unix.ENOSPC) ||
		disk.Type == unix.FUSE_SUPER_MAGIC && (errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EPERM)) {
		return fmt.Errorf("the folder takes no more files, though its disk has room: %s, and the top one of FAT16 about 100. "+
			"Collect them, or %s (%w)", fatLimit, fatMend, err)
	}
	return err
}
