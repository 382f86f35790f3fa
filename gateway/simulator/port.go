package simulator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"stationgate/plugins"

	"github.com/creack/pty"
	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// ServeListener is a serial device server: it serves one connection at a time, and a new one
// replaces the old. It closes the listener when ctx ends.
func (l *Line) ServeListener(ctx context.Context, listener net.Listener) error {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	hangUp := func() {}
	for {
		conn, err := listener.Accept()
		hangUp()
		if err != nil {
			if ctx.Err() == nil {
				return fmt.Errorf("accept a connection: %w", err)
			}
			return nil
		}
		done := make(chan struct{})
		hangUp = func() { _ = conn.Close(); <-done }
		go func() {
			defer close(done)
			_ = l.Serve(ctx, conn) // the client left
		}()
	}
}

// ServePty serves on a pseudo-terminal, to which it keeps a symbolic link, until ctx ends.
// To a client, its end looks like a pulled cable. As on a wire, what is sent while nobody has the port open is lost.
func (l *Line) ServePty(ctx context.Context, link string) error {
	if info, err := os.Lstat(link); err == nil && (info.Mode()&fs.ModeSymlink == 0 || !leadsToPty(link)) {
		return fmt.Errorf("%s exists and is not a link to a pseudo-terminal: choose another path", link)
	}
	// Each client gets a new terminal: a killed client's exclusive lock would outlive it on the old one.
	for ctx.Err() == nil {
		master, err := openPty(link)
		if err != nil {
			return fmt.Errorf("make a pseudo-terminal at %s: %w", link, err)
		}
		for ctx.Err() == nil && hungUp(master) {
			plugins.Sleep(ctx, 10*time.Millisecond)
		}
		_ = l.Serve(ctx, terminal{master, sync.OnceValue(func() error {
			// The link goes first: once the terminal is closed, anyone's next terminal may get its name.
			return errors.Join(os.Remove(link), master.Close())
		})}) // the client left
	}
	return nil
}

// terminal is a pseudo-terminal's master, with its own way of closing.
type terminal struct {
	io.ReadWriter
	close func() error
}

func (t terminal) Close() error { return t.close() }

func leadsToPty(link string) bool {
	target, _ := os.Readlink(link)
	return strings.HasPrefix(target, "/dev/pts/")
}

func openPty(link string) (*os.File, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer master.Close()
	defer slave.Close()
	if _, err := term.MakeRaw(int(slave.Fd())); err != nil {
		return nil, err
	}
	// The pty package's file blocks, so that closing it would not wake a read.
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(unix.SetNonblock(fd, true), renameio.Symlink(slave.Name(), link)); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), link), nil
}

// hungUp reports whether nobody has the terminal's other end open, and nobody has left anything in it.
func hungUp(master *os.File) (hung bool) {
	if raw, err := master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			_, err := unix.Poll(fds, 0)
			hung = err != nil || fds[0].Revents&(unix.POLLHUP|unix.POLLIN) == unix.POLLHUP
		})
	}
	return hung
}
