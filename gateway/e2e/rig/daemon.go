package rig

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

// The station that a Daemon is, unless its config says otherwise.
const (
	Station  = "57494"
	Province = "BCWH"
)

// Daemon is the built binary, with a folder of its own for its config, spool and log.
type Daemon struct {
	*Process // the latest run; nil before Start

	Dir    string
	Config string   // the config file's path
	Socket string   // the admin socket's path
	Binary string   // what Start and Run execute
	Env    []string // added to the environment
	Prefix []string // a program that Start goes through, such as prlimit, and which must exec the daemon

	t testing.TB
}

// NewDaemon writes the config, and starts nothing. When the test ends the daemon is killed, and if the
// test failed its log is shown. Relative paths in the config count from Dir.
func NewDaemon(t testing.TB, config string) *Daemon {
	t.Helper()
	dir, err := os.MkdirTemp("", "sg") // t.TempDir can be too long for a socket's path
	Must(t, err)
	d := &Daemon{Dir: dir, Config: filepath.Join(dir, "stationgate.toml"), Binary: Binary(t), t: t}
	t.Cleanup(func() {
		d.Kill()
		if t.Failed() {
			t.Logf("the daemon's log ends:\n%s", tail(d.Path("log")))
		}
		os.RemoveAll(dir)
	})
	d.WriteConfig(config)
	return d
}

// WriteConfig replaces the config. It adds whichever of [station], [spool] and [admin] the text lacks:
// station 57494 of BCWH, a spool in Dir/spool, and no page.
func (d *Daemon) WriteConfig(config string) {
	d.t.Helper()
	for _, table := range []string{
		"[station]\nid = \"" + Station + "\"\nprovince = \"" + Province + "\"\n",
		"[spool]\ndir = \"spool\"\n",
		"[admin]\nlisten = \"\"\n",
	} {
		if heading, _, _ := strings.Cut(table, "\n"); !strings.Contains(config, heading) {
			config += "\n" + table
		}
	}
	d.WriteFile(d.Config, []byte(config))
	var places struct {
		Spool struct{ Dir string }
		Admin struct{ Socket string }
	}
	if toml.Unmarshal([]byte(config), &places) == nil { // a test may write a bad config on purpose
		d.Socket = d.Path(cmp.Or(places.Admin.Socket, filepath.Join(places.Spool.Dir, "admin.sock")))
	}
}

// Path resolves a path as the config does.
func (d *Daemon) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(d.Dir, name)
}

// Mkdir makes a folder, and returns its path.
func (d *Daemon) Mkdir(name string) string {
	d.t.Helper()
	Must(d.t, os.MkdirAll(d.Path(name), 0o755))
	return d.Path(name)
}

// WriteFile makes a file appear whole, with any folders that it needs, and returns its path.
func (d *Daemon) WriteFile(name string, content []byte) string {
	d.t.Helper()
	d.Mkdir(filepath.Dir(name))
	draft, err := os.CreateTemp(d.Dir, "draft")
	Must(d.t, err)
	_, err = draft.Write(content)
	Must(d.t, errors.Join(err, draft.Close(), os.Rename(draft.Name(), d.Path(name))))
	return d.Path(name)
}

// Launch starts the daemon, and does not wait for it.
func (d *Daemon) Launch() {
	d.t.Helper()
	if d.Running() {
		d.t.Fatal("the daemon is already running")
	}
	args := append(append([]string{}, d.Prefix...), d.Binary, "run", "--config", d.Config)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = d.Dir, append(os.Environ(), d.Env...)
	var err error
	d.Process, err = Spawn(cmd, d.Path("log"))
	Must(d.t, err)
}

// Start starts the daemon, and waits for its admin socket. Its inputs and sinks may still be opening:
// see WaitUp.
func (d *Daemon) Start() *Daemon {
	d.t.Helper()
	d.Launch()
	Eventually(d.t, "the daemon to listen", func() bool { return !d.Running() || listening("unix", d.Socket) })
	if !d.Running() {
		d.t.Fatalf("the daemon exited at start: %v", d.Wait())
	}
	return d
}

// Stop sends SIGTERM, and fails the test unless the daemon exits with status 0.
func (d *Daemon) Stop() {
	d.t.Helper()
	d.Signal(syscall.SIGTERM)
	Must(d.t, d.Wait())
}

// Log returns all that the daemon has printed, in all of its runs.
func (d *Daemon) Log() string {
	text, _ := os.ReadFile(d.Path("log")) // there is none before Start
	return string(text)
}

// Result is what a command printed, and its exit status.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Command prepares "stationgate --config FILE args...", for a test that needs its pipes.
func (d *Daemon) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, d.Binary, append([]string{"--config", d.Config}, args...)...)
	cmd.Dir, cmd.Env = d.Dir, append(os.Environ(), d.Env...)
	return cmd
}

// Run runs a command, such as Run("list", "--held"). The status is -1 if it could not run, or hung.
func (d *Daemon) Run(args ...string) Result {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := d.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		stderr.WriteString(err.Error())
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// MustRun runs a command that must succeed, and returns its standard output.
func (d *Daemon) MustRun(args ...string) string {
	d.t.Helper()
	r := d.Run(args...)
	if r.Code != 0 {
		d.t.Fatalf("stationgate %v: exit status %d\n%s%s", args, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}
