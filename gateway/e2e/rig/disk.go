package rig

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// Disk is a small ext4 file system on a loop device, which can fill up and lose power. It needs root.
type Disk struct {
	Dir string // where it is mounted

	image string
	t     testing.TB
}

// NewDisk makes and mounts a disk that lasts as long as the test.
func NewDisk(t testing.TB, size int64) *Disk {
	t.Helper()
	dir, err := os.MkdirTemp("", "sg-disk")
	Must(t, err)
	d := &Disk{Dir: filepath.Join(dir, "mnt"), image: filepath.Join(dir, "image"), t: t}
	t.Cleanup(func() {
		_ = syscall.Unmount(d.Dir, syscall.MNT_DETACH) // it may not be mounted
		os.RemoveAll(dir)
	})
	Must(t, errors.Join(os.Mkdir(d.Dir, 0o755), os.WriteFile(d.image, nil, 0o600), os.Truncate(d.image, size)))
	// No blocks are kept for root, which the test is, and nothing is left to write in the background.
	Must(t, run(exec.Command("mkfs.ext4", "-qF", "-b4096", "-m0", "-Elazy_itable_init=0,lazy_journal_init=0", d.image)))
	d.mount()
	return d
}

func (d *Disk) mount() {
	d.t.Helper()
	// The journal's own timer would make data safe that nobody synced.
	Must(d.t, run(exec.Command("mount", "-o", "loop,noatime,commit=600", d.image, d.Dir)))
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
	d.mount()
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
