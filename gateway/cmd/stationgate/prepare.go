package main

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"stationgate/gateway"
	"stationgate/gateway/config"
	"stationgate/spool"
)

// mountPatience is short, since nothing is collected meanwhile and the daemon copes with a disk that comes later.
const mountPatience = 20 * time.Second

// prepareSpool does, as root, what the service may not. It waits for the spool's disk, makes the
// folder, and moves into it any backlog that was accepted while the disk was not mounted.
func prepareSpool(ctx context.Context, cfg *config.Config) error {
	dir := string(cfg.Spool.Dir)
	// An empty unit that requires the folder's mounts starts once they are there, however they are declared.
	ctx, cancel := context.WithTimeout(ctx, mountPatience)
	defer cancel()
	wait := exec.CommandContext(ctx, "systemd-run", "--quiet", "--collect", "--property=RequiresMountsFor="+strconv.Quote(dir), "true") //nolint:gosec // no shell reads it
	if out, err := wait.CombinedOutput(); err != nil {
		slog.Warn("starting without waiting longer for the spool's disk", "error", err, "systemd", string(out))
	}
	// Plugins may keep their files in the default folder, wherever the spool is.
	home := string(config.Default().Spool.Dir)
	if err := provideFolder(home, true); err != nil {
		slog.Warn("cannot give the service its folder", "error", err)
	}
	if err := provideFolder(dir, false); err != nil {
		return err
	}
	covered := spool.Covered(dir)
	if len(covered) == 0 {
		return nil
	}
	if err := becomeServiceUser(); err != nil {
		return err
	}
	g, err := gateway.Open(cfg, slog.Default(), covered...)
	if err != nil {
		return err
	}
	return g.Close()
}

// provideFolder makes a missing folder for the service's user. With claim, it also gives that user
// a folder that belongs to root, such as the top of a new disk, and all that is in it.
func provideFolder(dir string, claim bool) error {
	uid, _, err := ownerOf(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		defer syscall.Umask(syscall.Umask(0o022))                                                        // the user must be able to pass through the parents
		if err := errors.Join(os.MkdirAll(filepath.Dir(dir), 0o755), os.Mkdir(dir, 0o750)); err != nil { //nolint:gosec // as above
			return err
		}
		return exec.Command("chown", "--no-dereference", serviceUser+":", dir).Run() //nolint:gosec,noctx // no shell reads it, and the unit has a deadline
	case err == nil && claim && uid == 0:
		return errors.Join(os.Chmod(dir, 0o750), exec.Command("chown", "-RH", serviceUser+":", dir).Run()) //nolint:gosec,noctx // as above
	}
	return err
}
