package daemon

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"stationgate/gateway"
	"stationgate/gateway/config"
	"stationgate/spool"
)

// mountPatience is short, since nothing is collected meanwhile and the daemon copes with a disk that comes later.
const mountPatience = 20 * time.Second

// Prepare does, as root, what the service may not. It waits for the spool's disk, makes the
// folder, and opens any spool that the disk covers. It moves that backlog as the service's user.
func Prepare(ctx context.Context, cfg *config.Config) error {
	dir, err := filepath.Abs(string(cfg.Spool.Dir))
	if err != nil {
		return err
	}
	// An empty unit that requires the folder's mounts starts once they are there, however they are declared.
	ctx, cancel := context.WithTimeout(ctx, mountPatience)
	defer cancel()
	wait := exec.CommandContext(ctx, "systemd-run", "--quiet", "--collect", "--property=RequiresMountsFor="+strconv.Quote(dir), "true") //nolint:gosec // no shell reads it
	if out, err := wait.CombinedOutput(); err != nil {
		slog.Warn("starting without waiting longer for the spool's disk", "error", err, "systemd", string(out))
	}
	if os.Getenv("USER") != ServiceUser {
		return nil // a drop-in has chosen another user, whose folders must stay theirs
	}
	// Plugins may keep their files in the default folder, wherever the spool is.
	if err := errors.Join(provideFolder(string(config.Default().Spool.Dir), true), provideFolder(dir, false)); err != nil {
		slog.Warn("cannot give the service its folder", "error", err)
	}
	covered := spool.Covered(dir)
	if err := BecomeServiceUser(); err != nil {
		return err
	}
	// Root may have followed a link to these, so only the user's own are used.
	covered = slices.DeleteFunc(covered, func(root *os.Root) bool {
		info, err := root.Stat(".")
		return err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid()
	})
	if len(covered) == 0 {
		return nil
	}
	g, err := gateway.Open(cfg, slog.Default(), covered...)
	if err != nil {
		return err
	}
	return g.Close()
}

// provideFolder gives the service's user a folder that is missing, or is root's and empty, as a mount
// point or a new disk is. With always, it gives the folder whoever owns it, and all that is in it.
// It does nothing where the path has a link in it, or anyone but root could put one there.
func provideFolder(dir string, always bool) error {
	for above := filepath.Dir(dir); above != "/"; above = filepath.Dir(above) {
		if !onlyRootWrites(above) {
			return nil
		}
	}
	defer syscall.Umask(syscall.Umask(0o022))       // the user must be able to pass through the parents
	if err := os.MkdirAll(dir, 0o755); err != nil { //nolint:gosec // as above
		return err
	}
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() || ownedByService(dir) {
		return err
	}
	entries, err := os.ReadDir(dir)
	inUse := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != "lost+found" })
	if err != nil || !always && (inUse || !onlyRootWrites(dir)) {
		return err
	}
	return errors.Join(os.Chmod(dir, 0o750), exec.Command("chown", "-hRP", ServiceUser+":", dir).Run()) //nolint:gosec,noctx // no shell reads it, and the unit has a deadline
}

// onlyRootWrites is also true of a missing path. It is false of a link, whose mode lets everyone write.
func onlyRootWrites(path string) bool {
	var stat syscall.Stat_t
	err := syscall.Lstat(path, &stat)
	return errors.Is(err, fs.ErrNotExist) || err == nil && stat.Uid == 0 && stat.Mode&0o022 == 0
}
