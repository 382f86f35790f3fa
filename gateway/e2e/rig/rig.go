// Package rig is the bench that black-box tests stand on: the built binary ([Daemon]), a private
// RabbitMQ ([Rabbit]), a bad network ([Link]), a serial line ([Pty]), and an independent account of
// what went in and what came out ([Ledger]).
//
// Everything listens on loopback, and ends with the test that started it. A package that uses the rig
// calls [Main] from its TestMain. The rig imports nothing of the gateway, so any package's tests can use it.
package rig

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience is how long the rig waits for anything. It is generous, since test machines are busy.
const Patience = 90 * time.Second

var atExit struct {
	sync.Mutex
	funcs []func()
}

// Main runs the tests, removes what they shared, and exits.
func Main(m *testing.M) {
	code := m.Run()
	for _, f := range slices.Backward(atExit.funcs) {
		f()
	}
	os.Exit(code)
}

// MainWide is Main for tests that mostly wait: more of them run at once than there are cores.
func MainWide(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // the flag exists, and the command line can still override it
	Main(m)
}

// AtExit has Main call f after the last test.
func AtExit(f func()) {
	atExit.Lock()
	defer atExit.Unlock()
	atExit.funcs = append(atExit.funcs, f)
}

// Eventually waits until done returns true, and fails the test if that takes longer than Patience.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !poll(done) {
		t.Fatalf("waited %v for %s", Patience, what)
	}
}

func poll(done func() bool) bool { return pollFor(Patience, done) }

// pollFor asks often at first and then rarely, so that a long wait leaves the CPU to what it waits for.
func pollFor(limit time.Duration, done func() bool) bool {
	for start := time.Now(); !done(); time.Sleep(min(2*time.Millisecond+time.Since(start)/8, 250*time.Millisecond)) {
		if time.Since(start) > limit {
			return false
		}
	}
	return true
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// claims keeps a UDP socket open on each port that was given out, so that no test on this machine,
// of whichever package, is given it again.
var claims sync.Map

// FreePort returns an unused loopback port. It lies below the range that outgoing connections draw
// from, so it is still free when a server that was down for a while comes back.
func FreePort() int {
	for {
		port := 10000 + rand.IntN(22000)
		claim, err := net.ListenPacket("udp", Loopback(port))
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		} else if err != nil {
			panic(err)
		}
		claims.Store(port, claim)
		if l, err := net.Listen("tcp", Loopback(port)); err == nil {
			l.Close()
			return port
		}
	}
}

// Loopback returns the address of a port on this machine.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func listening(network, addr string) bool {
	conn, err := net.DialTimeout(network, addr, time.Second)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// Process is a child in a process group of its own, which dies with the test binary at the latest.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Spawn starts cmd, and appends all that it prints to the file at logPath.
func Spawn(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Wait reports the outcome, from ProcessState
		close(p.done)
	}()
	return p, nil
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to exit. A nil Process is not running.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal signals the process, unless it has exited.
func (p *Process) Signal(sig syscall.Signal) {
	if p.Running() {
		_ = p.cmd.Process.Signal(sig) // it may exit at any moment
	}
}

// Kill is kill -9, and returns once the process is gone.
func (p *Process) Kill() {
	if p.Running() {
		p.Signal(syscall.SIGKILL)
		<-p.done
	}
}

// Wait returns nil once the process has exited with status 0.
func (p *Process) Wait() error {
	select {
	case <-p.done:
	case <-time.After(Patience):
		return fmt.Errorf("%s is still running after %v", p.cmd.Path, Patience)
	}
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("%s: %v", p.cmd.Path, p.cmd.ProcessState)
	}
	return nil
}

// tail returns the end of a log file.
func tail(path string) string {
	text, _ := os.ReadFile(path) // a missing log is an empty one
	return string(text[max(0, len(text)-6000):])
}
