package broker

import (
	"bytes"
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

	"stationgate/plugins/meter"
)

// timedConn is a TCP connection that fails when no byte has moved for the length of timeout.
type timedConn struct {
	*meter.Conn
	timeout time.Duration
}

// maxUnsent is how many bytes may wait in the kernel. By default that grows to megabytes, and on a slow link
// an urgent bulletin would wait an hour behind them.
const maxUnsent = 16 << 10

func limitUnsent(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) // an old kernel just queues more
	})
}

func (w timedConn) Read(p []byte) (int, error) {
	if err := w.SetReadDeadline(time.Now().Add(w.timeout)); err != nil {
		return 0, err
	}
	n, err := w.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("nothing has come from the broker for %v, not even a heartbeat", w.timeout)
	}
	return n, err
}

func (w timedConn) Write(p []byte) (int, error) {
	for sent := 0; ; {
		if err := w.SetWriteDeadline(time.Now().Add(w.timeout)); err != nil {
			return sent, err
		}
		n, err := w.Conn.Write(p[sent:])
		sent += n
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return sent, err
		}
		if n == 0 {
			return sent, fmt.Errorf("the broker has taken nothing for %v", w.timeout)
		}
	}
}

// socket is what the AMQP library reads and writes. It can join the library's small writes into larger ones.
// It also remembers the error that broke it, which the library does not pass on.
//
// It hides the deadline methods on purpose. The library renews its read deadline in the goroutine that writes
// heartbeats, so after one slow write it would take a live broker for dead.
type socket struct {
	tcp    timedConn
	stream io.ReadWriter // tcp, or TLS over it
	sent   func(n int)   // if set, it is told how many held bytes were written
	fault  atomic.Pointer[error]

	afterRead atomic.Pointer[func()]
	insist    bool // the broker's proposal of a heartbeat is yet to be taken out

	mu      sync.Mutex
	holding bool
	buffer  []byte
}

// writeSize is how much is gathered for one write.
const writeSize = 32 << 10

func (s *socket) Read(p []byte) (int, error) {
	if f := s.afterRead.Load(); f != nil {
		(*f)()
	}
	n, err := s.stream.Read(p)
	if s.insist && err == nil {
		n, err = s.dropHeartbeat(p, n)
	}
	return n, s.closeOnError(err)
}

// dropHeartbeat sets the heartbeat to "no preference" if p[:n] begins the frame connection.tune. The library takes
// the lower of the broker's and ours, though RabbitMQ accepts whichever the client names. The frame always begins
// a read, since the broker sends it in reply to the login.
func (s *socket) dropHeartbeat(p []byte, n int) (int, error) {
	const start, size, heartbeat = "\x01\x00\x00\x00\x00\x00\x0c\x00\x0a\x00\x1e", 20, 17
	if n == 0 || string(p[:min(n, len(start))]) != start[:min(n, len(start))] {
		return n, nil
	}
	more, err := io.ReadAtLeast(s.stream, p[n:], size-n)
	if n += more; err == nil && bytes.HasPrefix(p, []byte(start)) {
		p[heartbeat], p[heartbeat+1], s.insist = 0, 0, false
	}
	return n, err
}

// AfterRead has f called whenever the library has dealt with all that it has read, and so with any confirms.
func (c *AMQPConn) AfterRead(f func()) { c.socket.afterRead.Store(&f) }

// Write never returns an error. A failure closes the socket, and the library's reader then shuts the library
// down. If a writer did that instead, the reader could send on a channel that is being closed.
func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holding {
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

// Hold gathers the connection's writes until Release is called, or until there are enough of them.
func (c *AMQPConn) Hold() {
	c.socket.mu.Lock()
	defer c.socket.mu.Unlock()
	c.socket.holding = true
}

// Release writes what was gathered since Hold, and lets later writes go at once.
func (c *AMQPConn) Release() {
	s := c.socket
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holding = false; len(s.buffer) > 0 {
		s.flush()
	}
}

func (s *socket) flush() {
	if s.write(s.buffer) && s.sent != nil {
		s.sent(len(s.buffer))
	}
	s.buffer = s.buffer[:0]
}

func (s *socket) write(p []byte) bool {
	_, err := s.stream.Write(p)
	return s.closeOnError(err) == nil
}

// closeOnError closes the socket on an error. Nothing else frees a publish that the broker has stopped reading.
func (s *socket) closeOnError(err error) error {
	if err != nil {
		s.fault.CompareAndSwap(nil, new(err))
		s.Close()
	}
	return err
}

// Close drops whatever is unsent: it will go again on the next connection, and would only be a repeat.
func (s *socket) Close() error {
	s.fault.CompareAndSwap(nil, &net.ErrClosed)
	_ = s.tcp.TCP.SetLinger(0) // it may be closed already
	return s.tcp.Close()
}
