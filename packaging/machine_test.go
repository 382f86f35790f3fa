//go:build servers && root

package packaging

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// cleanRoot returns a copy of a minimal Debian system, with the packages in /packages.
func cleanRoot(t *testing.T) string {
	t.Helper()
	root := filepath.Join(t.TempDir(), "root")
	run(t, filepath.Join(rig.Root(), ".ci", "install"), "machine")
	run(t, "cp", "-a", "--reflink=auto", filepath.Join(rig.Root(), ".cache", "machine"), root)
	run(t, "cp", "-rl", packages(t), filepath.Join(root, "packages"))
	return root
}

// machine is a container that runs systemd, and has no network but its own loopback.
type machine struct {
	t    *testing.T
	root string
	init string // the process id of its systemd, as seen from outside
	stop func()
}

// boot starts a machine. Only one may run at a time: on a host without systemd they would share their control groups.
func boot(t *testing.T) *machine {
	t.Helper()
	m := &machine{t: t, root: cleanRoot(t)}
	m.start()
	m.await("systemd to boot", "systemctl is-system-running | grep -E 'running|degraded'")
	return m
}

func (m *machine) reboot() {
	m.t.Helper()
	m.stop()
	m.start()
}

// start returns once the machine's systemd answers.
func (m *machine) start() {
	t := m.t
	t.Helper()
	args := []string{"--quiet", "--register=no", "--private-network", "--console=passive", "--boot", "--directory", m.root}
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		args = append(args, "--keep-unit") // there is no systemd out here to make it a unit
	}
	log := filepath.Join(t.TempDir(), "nspawn.log")
	nspawn, err := rig.Spawn(exec.Command("systemd-nspawn", args...), log)
	rig.Must(t, err)
	m.stop = sync.OnceFunc(func() {
		if t.Failed() {
			journal, _ := m.try("journalctl --no-pager --lines 80")
			t.Logf("the journal ends:\n%s", journal)
		}
		nspawn.Signal(syscall.SIGTERM) // which shuts the container down
		rig.Eventually(t, "the container to stop", func() bool { return !nspawn.Running() })
		m.init = ""
	})
	t.Cleanup(m.stop)
	rig.Eventually(t, "systemd to start", func() bool {
		if !nspawn.Running() {
			t.Fatalf("systemd-nspawn ended: %s", run(t, "cat", log))
		}
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", nspawn.Pid()))
		for child := range strings.FieldsSeq(string(children)) {
			// Until it is the container's systemd, entering the child would run commands out here.
			if name, _ := os.ReadFile("/proc/" + child + "/comm"); string(name) == "systemd\n" {
				m.init = child
			}
		}
		state, _ := m.try("systemctl is-system-running")
		return state == "starting" || state == "running" || state == "degraded"
	})
}

func (m *machine) try(script string) (string, error) {
	if m.init == "" {
		return "", os.ErrNotExist
	}
	return try("nsenter", "--all", "--target", m.init, "env", "-i", "PATH=/usr/sbin:/usr/bin", "timeout", "120", "sh", "-ec", script)
}

// sh runs a script as the machine's root.
func (m *machine) sh(script string) string {
	m.t.Helper()
	out, err := m.try(script)
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return out
}

// expect checks what a script prints, whatever its exit status.
func (m *machine) expect(script, want string) {
	m.t.Helper()
	if got, _ := m.try(script); got != want {
		m.t.Fatalf("%s printed %q, want %q", script, got, want)
	}
}

func (m *machine) await(what, script string) {
	m.t.Helper()
	rig.Eventually(m.t, what, func() bool { _, err := m.try(script); return err == nil })
}

func (m *machine) write(path, content string) {
	m.t.Helper()
	rig.Must(m.t, os.MkdirAll(filepath.Dir(m.root+path), 0o755))
	rig.Must(m.t, os.WriteFile(m.root+path, []byte(content), 0o644))
}

func (m *machine) property(name string) string {
	m.t.Helper()
	return m.sh("systemctl show stationgate --value --property " + name)
}
