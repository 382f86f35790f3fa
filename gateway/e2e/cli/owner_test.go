//go:build root

package cli

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"stationgate/gateway/e2e/rig"
)

const owner, stranger = 54321, 54322

// ownedDaemon is a daemon that runs as a user of its own, from a folder that all can read.
func ownedDaemon(t *testing.T) *rig.Daemon {
	t.Helper()
	d := rig.NewDaemon(t, reader)
	rig.Must(t, exec.CommandContext(t.Context(), "cp", d.Binary, d.Dir).Run())
	d.Binary = d.Path(filepath.Base(d.Binary))
	d.Prefix = []string{"setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"}
	rig.Must(t, os.Chmod(d.Dir, 0o755))
	rig.Must(t, os.Chmod(d.Config, 0o644))
	rig.Must(t, os.Chown(d.Mkdir("spool"), owner, owner))
	return d.Start()
}

func TestRootLeavesNoFileOfItsOwnInTheServicesSpool(t *testing.T) {
	t.Parallel()
	d := ownedDaemon(t)
	submitFrames(d, 0, 3)
	d.Stop()
	rig.Must(t, os.Truncate(d.Path("spool/state.db"), 100)) // opening the spool now has to make files
	rig.Must(t, os.Mkdir(d.Path("private"), 0o700))
	expect(t, d.Run("export", "-o", "private/all.jsonl"), 0, "Exported 3 bulletins")
	rig.Must(t, filepath.Walk(d.Path("spool"), func(path string, info fs.FileInfo, err error) error {
		if stat, ok := info.Sys().(*syscall.Stat_t); !ok || stat.Uid != owner || stat.Gid != owner {
			t.Errorf("%s is not the service's", path)
		}
		return err
	}))
	expect(t, d.Start().Run("list"), 0, "3 bulletins")
}

func TestOnlyTheDaemonsUserAndGroupReachIt(t *testing.T) {
	t.Parallel()
	d := ownedDaemon(t)
	statusAs := func(gid uint32) rig.Result {
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		cmd := d.Command(ctx, "status")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: stranger, Gid: gid}}
		out, _ := cmd.CombinedOutput()
		return rig.Result{Stdout: string(out), Code: cmd.ProcessState.ExitCode()}
	}
	expect(t, statusAs(owner), 3, "UNKNOWN: station 57494")
	expect(t, statusAs(stranger), 3, "use sudo, or join the group")
}

func TestRootChecksAsTheServicesUserAndDoesNotRunOnItsSpool(t *testing.T) {
	t.Parallel()
	d := ownedDaemon(t)
	d.Stop()
	d.WriteConfig(reader + "[input.isos]\ntype = 'files'\ndir = 'private'\n")
	rig.Must(t, os.Chmod(d.Config, 0o644))
	rig.Must(t, os.Mkdir(d.Path("private"), 0o700))
	rig.Must(t, os.Chmod(d.WriteFile("passwd", []byte("stationgate:x:54321:54321::/:/bin/false\n")), 0o644))
	// The user exists only in the command's own mount namespace.
	withUser := func(args ...string) rig.Result {
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		cmd := exec.CommandContext(ctx, "unshare", append([]string{
			"--mount", "sh", "-c", `mount --bind "$0" /etc/passwd && exec "$@"`, d.Path("passwd"), d.Binary, "--config", d.Config,
		}, args...)...)
		out, _ := cmd.CombinedOutput()
		return rig.Result{Stdout: string(out), Code: cmd.ProcessState.ExitCode()}
	}
	expect(t, d.Run("check", "--live"), 0)
	expect(t, withUser("check", "--live"), 1, "as the user stationgate", "input.isos.dir: ")
	expect(t, withUser("run"), 1, "sudo -u stationgate")
}
