package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// LimitMemory has the daemon start in a control group that the kernel holds to so many bytes, its
// page cache included. It needs root.
func (d *Daemon) LimitMemory(bytes int) {
	d.t.Helper()
	parent, limit := "/sys/fs/cgroup", "memory.max"
	groups, err := os.ReadFile("/proc/self/cgroup")
	Must(d.t, err)
	for line := range strings.Lines(string(groups)) {
		if _, own, ok := strings.Cut(strings.TrimSpace(line), ":memory:"); ok { // version 1
			parent, limit = filepath.Join(parent, "memory", own), "memory.limit_in_bytes"
		}
	}
	group, err := os.MkdirTemp(parent, "stationgate")
	Must(d.t, err)
	d.t.Cleanup(func() {
		d.Kill()
		os.Remove(group)
	})
	Must(d.t, os.WriteFile(filepath.Join(group, limit), fmt.Append(nil, bytes), 0o600))
	d.Prefix = []string{"sh", "-c", `echo $$ > "$0" && exec "$@"`, filepath.Join(group, "cgroup.procs")}
}

// ProcValue returns a number from a file of the process's in /proc, such as ("status", "VmRSS").
func (p *Process) ProcValue(t testing.TB, file, name string) int {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.Pid(), file))
	_, rest, _ := strings.Cut("\n"+string(text), "\n"+name+":")
	n, parseErr := strconv.Atoi(append(strings.Fields(rest), "")[0])
	Must(t, errors.Join(err, parseErr))
	return n
}
