package admin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"stationgate/gateway/supervise"
)

const (
	// spareDir has the socket while its own folder cannot, as when that disk is read-only or gone.
	spareDir = "/run/stationgate"
	// The socket's path is checked after each mount, which can hide the file, and otherwise this often:
	// while the socket is not there, and while it is.
	troubleEvery, checkEvery = time.Second, 15 * time.Second
)

// sparePath differs for each socket, so that gateways on one machine do not meet.
func sparePath(path string) string {
	path, _ = filepath.Abs(path) // fails only without a working folder, where path leads nowhere either
	sum := sha256.Sum256([]byte(path))
	return fmt.Sprintf("%s/%x.sock", spareDir, sum[:8])
}

// Listen opens the admin socket, which only its user and group can use, and keeps it within reach
// when disks come and go. Call it with the spool locked, and close it before the spool: that is
// what makes it safe to replace a stale socket.
func Listen(ctx context.Context, path string) (net.Listener, error) {
	file, err := listen(ctx, path)
	if errno := syscall.Errno(0); errors.As(err, &errno) && slices.Contains(diskErrors, errno) {
		if spare, spareErr := listen(ctx, sparePath(path)); spareErr == nil {
			file, err = spare, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("admin socket %s: %w", path, err)
	}
	s := &socket{path: path, file: file}
	s.renew = func() { s.rebind(ctx) }
	s.unwatch = supervise.OnMount(s.checkSoon)
	return s, nil
}

// diskErrors are the faults of a disk, as opposed to those of the config.
var diskErrors = []syscall.Errno{unix.EROFS, unix.EPERM, unix.EIO, unix.ENOSPC, unix.EDQUOT}

// socket listens at its path whenever it can, and otherwise at the spare one.
type socket struct {
	path           string
	renew, unwatch func()

	mu     sync.Mutex
	file   *socketFile
	closed bool
	soon   bool // a check is due within troubleEvery
}

// checkSoon leaves the spool the time to move to a new disk first, which closes this socket.
func (s *socket) checkSoon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.soon {
		s.soon = true
		_ = s.file.SetDeadline(time.Now().Add(troubleEvery)) // if it is closed, Accept says so
	}
}

func (s *socket) current() *socketFile {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.file
}

func (s *socket) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: s.path} }

func (s *socket) Accept() (net.Conn, error) {
	for {
		conn, err := s.current().Accept()
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return conn, err
		}
		s.renew()
	}
}

func (s *socket) rebind(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, path := range []string{s.path, sparePath(s.path)} {
		if s.closed || (s.file.path == path && s.file.reachable()) {
			break
		}
		if file, err := listen(ctx, path); err == nil {
			_ = s.file.Close() // its file may be out of reach
			s.file = file
			break
		}
	}
	wait := checkEvery
	if s.soon = s.file.path != s.path || !s.file.reachable(); s.soon {
		wait = troubleEvery
	}
	_ = s.file.SetDeadline(time.Now().Add(wait)) // if it is closed, Accept says so
}

func (s *socket) Close() error {
	s.unwatch()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.file.Close()
}

func listen(ctx context.Context, path string) (*socketFile, error) {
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
	file := &socketFile{UnixListener: listener.(*net.UnixListener), path: path}
	file.SetUnlinkOnClose(false) // it knows only the short path
	file.info, err = os.Lstat(path)
	err = errors.Join(err, os.Chmod(path, 0o660), file.SetDeadline(time.Now().Add(troubleEvery))) //nolint:gosec // the group is meant to use it
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

type socketFile struct {
	*net.UnixListener
	path string
	info fs.FileInfo
}

// reachable reports whether the path still leads to this socket.
func (f *socketFile) reachable() bool {
	info, err := os.Lstat(f.path)
	return err == nil && os.SameFile(info, f.info)
}

func (f *socketFile) Close() error {
	if f.reachable() {
		_ = os.Remove(f.path) // on a read-only disk it stays, and the next start replaces it
	}
	return f.UnixListener.Close()
}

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
	if conn, err := dialPath(ctx, path); err == nil {
		conn.Close()
		return errors.New("another program listens here; give each gateway its own admin.socket")
	}
	return os.Remove(path)
}

// dialSocket tries the spare path too, and returns the error of the proper one.
func dialSocket(ctx context.Context, path string) (net.Conn, error) {
	conn, err := dialPath(ctx, path)
	if err != nil {
		if spare, spareErr := dialPath(ctx, sparePath(path)); spareErr == nil {
			return spare, nil
		}
	}
	return conn, err
}

func dialPath(ctx context.Context, path string) (net.Conn, error) {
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
