package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"stationgate/gateway/config"
)

// ServiceUser is whom the packaged service runs as.
const ServiceUser = "stationgate"

// refuseRoot keeps a trial run under sudo from leaving files that the service could not open.
func refuseRoot(cfg *config.Config) error {
	if !RootOnServiceSpool(cfg) {
		return nil
	}
	return fmt.Errorf("%s belongs to the user %s, who could not open what root wrote there; use `sudo systemctl start stationgate`, or `sudo -u %[2]s stationgate run`",
		cfg.Spool.Dir, ServiceUser)
}

// RootOnServiceSpool reports whether root is running on a spool that belongs to the service.
func RootOnServiceSpool(cfg *config.Config) bool {
	return os.Geteuid() == 0 && ownedByService(string(cfg.Spool.Dir))
}

func ownedByService(path string) bool {
	uid, _, err := OwnerOf(path)
	if err != nil || uid == 0 {
		return false
	}
	owner, err := user.LookupId(strconv.Itoa(uid))
	return err == nil && owner.Username == ServiceUser
}

// BecomeServiceUser gives up root for good, so that what works here works for the service.
func BecomeServiceUser() error {
	u, err := user.Lookup(ServiceUser)
	if err != nil {
		return err
	}
	groupIDs, err := u.GroupIds()
	if err != nil {
		return err
	}
	var ids []int
	for _, text := range append([]string{u.Uid, u.Gid}, groupIDs...) {
		id, err := strconv.Atoi(text)
		if err != nil {
			return err
		}
		ids = append(ids, id)
	}
	return errors.Join(syscall.Setgroups(ids[1:]), syscall.Setgid(ids[1]), syscall.Setuid(ids[0]))
}

// ActAsOwner has root act as the folder's owner until restore is called, so that it leaves no file
// there that the service cannot open. Any other user who is not the owner is turned away.
func ActAsOwner(dir string) (restore func() error, err error) {
	uid, gid, err := OwnerOf(dir)
	switch {
	case err != nil:
		return nil, err
	case uid == os.Geteuid():
		return func() error { return nil }, nil
	case os.Geteuid() != 0:
		return nil, fmt.Errorf("the daemon is stopped, and its spool %s belongs to another user; use sudo", dir)
	}
	ownGroup := os.Getegid()
	restore = func() error { return errors.Join(syscall.Seteuid(0), syscall.Setegid(ownGroup)) }
	if err := errors.Join(syscall.Setegid(gid), syscall.Seteuid(uid)); err != nil {
		return nil, errors.Join(fmt.Errorf("act as the owner of %s: %w", dir, err), restore())
	}
	return restore, nil
}

// OwnerOf returns the user and group of a file.
func OwnerOf(path string) (uid, gid int, err error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return 0, 0, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return int(stat.Uid), int(stat.Gid), nil
}
