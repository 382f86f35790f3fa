package spool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// awaitedFile names a mount point at which a disk has covered the folder before. Whenever a spool
// with this file is in use, that disk is missing.
const awaitedFile = "awaits-disk"

const mountTable = "/proc/self/mounts"

// resolve follows the links in as much of a path as exists. A blank disk lacks the spool's folder.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

// mountOf returns the deepest mount point above dir in a table that has the format of fstab.
func mountOf(dir, table string) (deepest string) {
	dir = resolve(dir)
	text, _ := os.ReadFile(table) // a missing table lists nothing
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 2 && !strings.HasPrefix(fields[0], "#") {
			at := filepath.Clean(strings.ReplaceAll(fields[1], `\040`, " "))
			if len(at) > len(deepest) && (at == "/" || strings.HasPrefix(dir+"/", at+"/")) {
				deepest = at
			}
		}
	}
	return deepest
}

// await notes that the spool belongs on the disk at a mount point, if that lies deeper than the folder's own.
func (f *folder) await(mount string) {
	if len(mount) > max(len(f.mount), len("/")) {
		_ = f.WriteFile(awaitedFile, []byte(mount), 0o640) // only an alarm depends on it
	}
}

// MissingMount returns the mount point of the disk that the spool belongs on, if the spool is in the
// folder beneath it. It goes by /etc/fstab, and by what has been mounted there before.
func (s *Spool) MissingMount() string {
	noted, _ := s.folder.ReadFile(awaitedFile) // there is none until a disk has come or gone
	for _, at := range []string{string(noted), mountOf(s.folder.dir, "/etc/fstab")} {
		if s.folder.mount != "" && len(at) > len(s.folder.mount) {
			return at
		}
	}
	return ""
}

// Displaced reports whether the spool's path has ceased to lead to the open folder, as it does when
// a disk is mounted or unmounted there. The spool goes on working where it is.
func (s *Spool) Displaced() bool {
	info, err := os.Stat(s.folder.dir)
	return err != nil || !os.SameFile(info, s.folder.info)
}

// Failure returns an error if the spool's disk has stopped answering, or the spool is closed.
func (s *Spool) Failure() error { return s.folder.failure() }

// Refusal returns an error if the spool's folder is read-only.
func (s *Spool) Refusal() error { return s.folder.refusal() }

// Covered returns the folders with a spool in them that mounts hide at dir, for OpenCovered. Only
// root can look beneath a mount, so any other user gets none.
func Covered(dir string) []*os.Root {
	if dir = resolve(dir); os.Geteuid() != 0 || len(mountOf(dir, mountTable)) <= len("/") {
		return nil
	}
	found := make(chan []*os.Root)
	go func() {
		runtime.LockOSThread() // it stays locked, so the thread and its namespace end with the goroutine
		if unix.Gettid() != unix.Getpid() {
			found <- uncover(dir)
			return
		}
		// The main thread never ends. While it is locked here, the next try gets another.
		defer runtime.UnlockOSThread()
		found <- Covered(dir)
	}()
	return <-found
}

// uncover gives the calling thread a private copy of the mounts, and takes those above dir out of
// the copy one by one. No other thread or process sees a change.
func uncover(dir string) (roots []*os.Root) {
	if unix.Unshare(unix.CLONE_NEWNS) != nil || unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") != nil {
		return nil
	}
	visible, _ := os.Stat(dir) // without it, no folder is the same
	for at := dir; at != "/"; at = filepath.Dir(at) {
		for unix.Unmount(at, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil {
			root, err := os.OpenRoot(dir)
			if err != nil {
				continue
			}
			info, statErr := root.Stat(".")
			segments, globErr := fs.Glob(root.FS(), "*"+segmentSuffix)
			if errors.Join(statErr, globErr) == nil && len(segments) > 0 && !os.SameFile(info, visible) {
				roots = append(roots, root)
			} else {
				_ = root.Close() // only read
			}
		}
	}
	return roots
}
