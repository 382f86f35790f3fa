package rig

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Disk is a small ext4 file system on a loop device, which can fill up and lose power. It needs root.
type Disk struct {
	Dir string // where it is mounted

	image string
	t     testing.TB
}

// NewDisk makes and mounts a disk that lasts as long as the test.
func NewDisk(t testing.TB, size int64, mkfsFlags ...string) *Disk {
	t.Helper()
	dir, err := os.MkdirTemp("", "sg-disk")
	Must(t, err)
	d := &Disk{Dir: filepath.Join(dir, "mnt"), image: filepath.Join(dir, "image"), t: t}
	own := d.Dir
	t.Cleanup(func() {
		_ = syscall.Unmount(d.Dir, syscall.MNT_DETACH) // it may not be mounted
		_ = run(exec.Command("chattr", "-i", own))     // it may not be immutable
		os.RemoveAll(dir)
	})
	Must(t, errors.Join(os.Mkdir(d.Dir, 0o755), os.WriteFile(d.image, nil, 0o600), os.Truncate(d.image, size)))
	// No blocks are kept for root, which the test is, and nothing is left to write in the background.
	Must(t, run(exec.Command("mkfs.ext4", append(mkfsFlags, "-qF", "-b4096", "-m0", "-Elazy_itable_init=0,lazy_journal_init=0", d.image)...)))
	d.Mount()
	return d
}

// Mount mounts the disk at Dir, over whatever is there.
func (d *Disk) Mount() {
	d.t.Helper()
	// The journal's own timer would make data safe that nobody synced.
	Must(d.t, run(exec.Command("mount", "-o", "loop,noatime,commit=600", d.image, d.Dir)))
}

// Unmount is a lazy unmount: the files that are open on the disk go on working.
func (d *Disk) Unmount() {
	d.t.Helper()
	Must(d.t, syscall.Unmount(d.Dir, syscall.MNT_DETACH))
}

// Fail makes all use of the disk end in an I/O error, and throws away what was not synced.
func (d *Disk) Fail() {
	d.t.Helper()
	const shutDown, withoutFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN and EXT4_GOING_FLAGS_NOLOGFLUSH
	top := d.mounted()
	defer top.Close()
	Must(d.t, unix.IoctlSetPointerInt(int(top.Fd()), shutDown, withoutFlush))
}

// mounted opens Dir, and makes sure that it is not a folder of the machine's own disk.
func (d *Disk) mounted() *os.File {
	d.t.Helper()
	var top, image unix.Stat_t
	file, err := os.Open(d.Dir)
	Must(d.t, err)
	Must(d.t, errors.Join(unix.Fstat(int(file.Fd()), &top), unix.Stat(d.image, &image)))
	if top.Dev == image.Dev {
		d.t.Fatal("the disk is not mounted")
	}
	return file
}

// Replug mounts a disk that has failed and been unmounted. As with USB, it comes back as another device.
func (d *Disk) Replug() {
	d.t.Helper()
	Must(d.t, run(exec.Command("cp", "--sparse=always", d.image, d.image+".new")))
	Must(d.t, os.Rename(d.image+".new", d.image))
	d.Mount()
}

// Remount changes the disk to "ro" or "rw". The kernel refuses "ro" while a file is open for writing.
func (d *Disk) Remount(mode string) {
	d.t.Helper()
	Eventually(d.t, "the disk to be remounted", func() bool { return run(exec.Command("mount", "-o", "remount,"+mode, d.Dir)) == nil })
}

// SetImmutable makes a folder and its files refuse every write, even through open descriptors, or undoes that.
func SetImmutable(t testing.TB, dir string, immutable bool) {
	t.Helper()
	flag := map[bool]string{true: "+i", false: "-i"}[immutable]
	Must(t, run(exec.Command("chattr", flag, dir)))
	Must(t, run(exec.Command("find", dir, "-maxdepth", "1", "-type", "f", "-exec", "chattr", flag, "{}", "+")))
}

// CutPower throws away all that has not reached the device, and mounts what is left.
// Kill whatever uses the disk first.
func (d *Disk) CutPower() {
	d.t.Helper()
	survivor := d.image + ".cut"
	Eventually(d.t, "a copy of the disk from a single moment", func() bool {
		before, err := os.Stat(d.image)
		Must(d.t, err)
		Must(d.t, run(exec.Command("cp", "--sparse=always", d.image, survivor)))
		after, err := os.Stat(d.image)
		Must(d.t, err)
		return before.ModTime().Equal(after.ModTime())
	})
	Eventually(d.t, "the disk to be unmounted", func() bool { return syscall.Unmount(d.Dir, 0) == nil })
	Must(d.t, os.Rename(survivor, d.image))
	d.Mount()
}

// Fill takes every free block, as another program's runaway log would.
func (d *Disk) Fill() {
	d.t.Helper()
	filler, err := os.OpenFile(filepath.Join(d.Dir, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Must(d.t, err)
	defer filler.Close()
	for _, step := range []int{1 << 20, 4096} {
		for block, err := make([]byte, step), error(nil); !errors.Is(err, syscall.ENOSPC); _, err = filler.Write(block) {
			Must(d.t, err)
		}
	}
}

// Free undoes Fill.
func (d *Disk) Free() {
	d.t.Helper()
	Must(d.t, os.RemoveAll(filepath.Join(d.Dir, "filler")))
}
