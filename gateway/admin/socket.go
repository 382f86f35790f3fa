package admin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Listen opens the admin socket, which only its user and group can use. Call it with the spool
// locked, and close it before the spool: that is what makes it safe to replace a stale socket.
func Listen(ctx context.Context, path string) (net.Listener, error) {
	listener, err := listen(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("admin socket %s: %w", path, err)
	}
	return listener, nil
}

func listen(ctx context.Context, path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	if err := removeStale(ctx, path); err != nil {
		return nil, err
	}
	// The mode set before binding is the mode that the file is born with.
	private := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) (err error) {
		return errors.Join(c.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), 0o600) }), err)
	}}
	listener, err := byShortPath(path, func(short string) (net.Listener, error) { return private.Listen(ctx, "unix", short) })
	if err != nil {
		return nil, err
	}
	if l, ok := listener.(*net.UnixListener); ok {
		l.SetUnlinkOnClose(false) // it knows only the short path
	}
	listener = socketFile{listener, path}
	if err := os.Chmod(path, 0o660); err != nil { //nolint:gosec // the group is meant to use it
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

type socketFile struct {
	net.Listener
	path string
}

func (s socketFile) Close() error { return errors.Join(os.Remove(s.path), s.Listener.Close()) }

func removeStale(ctx context.Context, path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return errors.New("something else has this name; move it, or set admin.socket")
	}
	if conn, err := dialSocket(ctx, path); err == nil {
		conn.Close()
		return errors.New("another program listens here; give each gateway its own admin.socket")
	}
	return os.Remove(path)
}

func dialSocket(ctx context.Context, path string) (net.Conn, error) {
	return byShortPath(path, func(short string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", short) })
}

// byShortPath goes through a descriptor of the folder when the path is too long for a socket address.
func byShortPath[T any](path string, use func(short string) (T, error)) (result T, err error) {
	if len(path) < len(unix.RawSockaddrUnix{}.Path) {
		return use(path)
	}
	dir, err := os.OpenFile(filepath.Dir(path), unix.O_PATH, 0)
	if err != nil {
		return result, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}

// peerName is the user at the other end of a connection, on the kernel's word.
func peerName(conn any) string {
	var peer *unix.Ucred
	if c, ok := conn.(*net.UnixConn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { peer, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
		}
	}
	if peer == nil {
		return "unknown user"
	}
	uid := strconv.FormatUint(uint64(peer.Uid), 10)
	if u, err := user.LookupId(uid); err == nil {
		return u.Username
	}
	return "uid " + uid
}
