package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
)

// Root returns the top folder of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Binary returns the path of stationgate: $STATIONGATE_BIN, or else one built from the checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	Must(t, err)
	return path
}

// binary builds in a folder that all test processes share, so that only the first has to link, and
// then takes a copy that no later build can replace.
var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("STATIONGATE_BIN"); path != "" {
		return filepath.Abs(path)
	}
	shared := filepath.Join(Root(), ".cache", "e2e", "stationgate")
	if err := os.MkdirAll(filepath.Dir(shared), 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(filepath.Dir(shared))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if err := Build(shared); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "sg-bin")
	if err != nil {
		return "", err
	}
	AtExit(func() { os.RemoveAll(dir) })
	// Another process makes the copy: a file that this one had open for writing could be busy at exec.
	return filepath.Join(dir, "stationgate"), run(exec.Command("cp", shared, dir))
})

// Build compiles stationgate to path, with further flags for go build.
func Build(path string, flags ...string) error {
	args := append([]string{"build", "-buildvcs=false", "-o", path}, flags...)
	cmd := exec.Command("go", append(args, "./gateway/cmd/stationgate")...)
	cmd.Dir, cmd.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
	return run(cmd)
}

// run returns an error that includes what the command printed.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd.Args, err, out)
	}
	return nil
}
