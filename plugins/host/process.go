package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A process is a plugin's program, as go-plugin's runner. Go-plugin's own runner waits for pipes
// that a child can hold open for ever, kills no children, and hands over output unchecked.
type process struct {
	cmd    *exec.Cmd
	stop   context.CancelFunc // kills the process, or keeps it from starting
	output *output

	handshake       *io.PipeReader // all that go-plugin gets to see of the output
	handshakeWriter *io.PipeWriter
	exited          chan struct{} // closed once it is dead, with its children, and its output is read

	pid     atomic.Int64 // 0 until it has started
	printed atomic.Value // its handshake line, once it has printed one
}

func newProcess(path string, args []string, out *output) *process {
	ctx, stop := context.WithCancel(context.Background())
	p := &process{cmd: exec.CommandContext(ctx, path, args...), stop: stop, output: out, exited: make(chan struct{})}
	// A group of its own keeps a terminal's signals from it, and lets its children be killed with it.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	p.handshake, p.handshakeWriter = io.Pipe()
	return p
}

func (p *process) Start(context.Context) error {
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the starting thread ends, so this thread must last as long as the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		defer p.handshakeWriter.Close()
		if err := p.run(started); err != nil {
			started <- err
		}
	}()
	return <-started
}

// run starts the program, sends nil on started, and returns once the program has ended. It returns an error
// only if it has sent nothing.
func (p *process) run(started chan<- error) error {
	var pipes [3]struct{ r, w *os.File }
	for i := range pipes {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		defer r.Close()
		defer w.Close()
		pipes[i].r, pipes[i].w = r, w
	}
	parentPipe, stdout, stderr := pipes[0], pipes[1], pipes[2]
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = parentPipe.r, stdout.w, stderr.w
	p.cmd.ExtraFiles = []*os.File{parentPipe.r} // for children whose standard input is replaced
	if err := p.cmd.Start(); err != nil {
		return err
	}
	pid := p.cmd.Process.Pid
	p.pid.Store(int64(pid))
	if err := killGroupOnClose(parentPipe.r, pid); err != nil {
		p.output.log.Debug("the plugin's children may outlive a killed gateway", "error", err)
	}
	_, _ = stdout.w.Close(), stderr.w.Close()
	started <- nil

	var reading sync.WaitGroup
	reading.Go(func() { p.output.read(stdout.r, p.claimHandshake) })
	reading.Go(func() { p.output.read(stderr.r, nil) })

	// Wait for the exit without reaping. Until it is reaped, the process keeps its id, so the kill below cannot
	// hit another group.
	for errors.Is(unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
	_ = unix.Kill(-pid, unix.SIGKILL)
	_ = p.cmd.Wait() // exitError reads the outcome from ProcessState.

	// A child that has left the group may still hold the pipes.
	defer time.AfterFunc(time.Second, func() { _, _ = stdout.r.Close(), stderr.r.Close() }).Stop()
	reading.Wait()
	return nil
}

// killGroupOnClose has the kernel kill a process group when the pipe's other end closes, as it does
// however the gateway dies. Pdeathsig would reach only the plugin, and not its children.
func killGroupOnClose(pipe *os.File, group int) error {
	for _, call := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		if _, err := unix.FcntlInt(pipe.Fd(), call[0], call[1]); err != nil {
			return err
		}
	}
	return nil
}

// claimHandshake passes the first line that is a handshake to go-plugin, and reports whether this line was it.
// Other lines are logged.
func (p *process) claimHandshake(line string) bool {
	line, ok := parseHandshake(line)
	if !ok || !p.printed.CompareAndSwap(nil, line) {
		return false
	}
	_, _ = io.WriteString(p.handshakeWriter, line+"\n") // go-plugin reads until the pipe closes
	return true
}

// parseHandshake cuts a handshake to its first five fields: a certificate in the sixth would crash go-plugin.
func parseHandshake(line string) (handshake string, ok bool) {
	fields := strings.SplitN(strings.TrimSpace(line), "|", 6)
	if _, err := strconv.Atoi(fields[0]); err != nil || len(fields) < 4 {
		return "", false
	}
	return strings.Join(fields[:min(5, len(fields))], "|"), true
}

// exitError says how the process ended. Call it only after exited is closed.
func (p *process) exitError() error {
	if words := p.output.exitLine(); words != "" {
		return fmt.Errorf("the plugin ended (%v); its last words: %s", p.cmd.ProcessState, words)
	}
	return fmt.Errorf("the plugin ended (%v)", p.cmd.ProcessState)
}

// endsWithin reports whether the process has ended, or does within limit.
func (p *process) endsWithin(limit time.Duration) bool { return closesWithin(p.exited, limit) }

// closesWithin reports whether done is closed, or is within limit.
func closesWithin(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

func (p *process) Wait(context.Context) error {
	<-p.exited
	return nil
}

func (p *process) Kill(context.Context) error {
	p.stop()
	return nil
}

func (p *process) Stdout() io.ReadCloser { return p.handshake }

// Stderr is empty, because one line of unexpected JSON crashes go-plugin's reader.
func (*process) Stderr() io.ReadCloser { return io.NopCloser(strings.NewReader("")) }

func (p *process) Name() string { return p.cmd.Path }

// ID is empty until the process has started, which tells go-plugin that there is nothing to kill.
func (p *process) ID() string {
	if p.pid.Load() == 0 {
		return ""
	}
	return fmt.Sprint(p.pid.Load())
}

func (*process) Diagnose(context.Context) string { return "" }

// PluginToHost allows no network address, as the settings would travel to it in the clear.
func (*process) PluginToHost(network, address string) (hostNetwork, hostAddress string, err error) {
	if network != "unix" {
		return "", "", fmt.Errorf("it listens on %q, but must use a Unix socket in $PLUGIN_UNIX_SOCKET_DIR", network)
	}
	return network, address, nil
}

func (*process) HostToPlugin(network, address string) (pluginNetwork, pluginAddress string, err error) {
	return network, address, nil
}
