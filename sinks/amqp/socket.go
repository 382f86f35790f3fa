package amqp

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// wire is a TCP connection whose deadlines measure progress: any byte that moves renews them.
type wire struct {
	*net.TCPConn
	patience time.Duration
}

// maxUnsent is how much may wait in the kernel. By default that grows to megabytes, which on a slow link
// is an hour in which an urgent bulletin waits behind them.
const maxUnsent = 16 << 10

func limitUnsent(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) // an old kernel just queues more
	})
}

func (w wire) Read(p []byte) (int, error) {
	if err := w.SetReadDeadline(time.Now().Add(w.patience)); err != nil {
		return 0, err
	}
	n, err := w.TCPConn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("nothing has come from the broker for %v, not even a heartbeat", w.patience)
	}
	return n, err
}

func (w wire) Write(p []byte) (int, error) {
	for sent := 0; ; {
		if err := w.SetWriteDeadline(time.Now().Add(w.patience)); err != nil {
			return sent, err
		}
		n, err := w.TCPConn.Write(p[sent:])
		sent += n
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return sent, err
		}
		if n == 0 {
			return sent, fmt.Errorf("the broker has taken nothing for %v", w.patience)
		}
	}
}

// socket is what the AMQP library reads and writes. It joins the library's write for each message into
// larger ones, and remembers why it broke, which the library does not pass on.
//
// It hides the deadline methods on purpose. The library renews its read deadline in the goroutine that
// writes heartbeats, so one slow write would have it take a live broker for dead.
type socket struct {
	wire   wire
	stream io.ReadWriter // wire, or TLS over it
	sent   func(n int)   // told of bulletins' bytes as they leave
	fault  atomic.Pointer[error]

	mu     sync.Mutex
	corked bool
	buffer []byte
}

// writeSize is how much is gathered for one write.
const writeSize = 32 << 10

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.stream.Read(p)
	return n, s.check(err)
}

// Write reports no error: a failure closes the socket, and so ends the library's reader. Were a writer to
// shut the library down, the reader could send to a notification channel just as it is closed.
func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.corked {
		s.write(p)
		return len(p), nil
	}
	for rest := p; len(rest) > 0; {
		n := min(len(rest), writeSize-len(s.buffer))
		if s.buffer, rest = append(s.buffer, rest[:n]...), rest[n:]; len(s.buffer) == writeSize {
			s.flush()
		}
	}
	return len(p), nil
}

// cork holds writes back until uncork, or until there are enough of them.
func (s *socket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = true
}

func (s *socket) uncork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.corked = false; len(s.buffer) > 0 {
		s.flush()
	}
}

func (s *socket) flush() {
	if s.write(s.buffer) {
		s.sent(len(s.buffer))
	}
	s.buffer = s.buffer[:0]
}

func (s *socket) write(p []byte) bool {
	_, err := s.stream.Write(p)
	return s.check(err) == nil
}

// check closes the socket on an error. Nothing else frees a publish that the broker has stopped reading.
func (s *socket) check(err error) error {
	if err != nil {
		s.fault.CompareAndSwap(nil, new(err))
		s.Close()
	}
	return err
}

// Close drops whatever is unsent: it will go again on the next connection, and would only be a repeat.
func (s *socket) Close() error {
	s.fault.CompareAndSwap(nil, &net.ErrClosed)
	_ = s.wire.SetLinger(0) // it may be closed already
	return s.wire.Close()
}
