// Package meter counts what a TCP connection costs on a link that is paid for by the byte.
//
// Of this module it imports only the contract.
package meter

import (
	"context"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"stationgate/plugins"
)

// The headers of a packet: IP's, and TCP's with its timestamps.
const headersV4, headersV6 = 20 + 32, 40 + 32

// KeepAlive is how seldom a quiet connection should be probed. Go's default, every 15 s, costs 0.6 MB a day.
const KeepAlive = 2 * time.Minute

// Conn is a connection that adds its IP bytes, in both directions, to the counter plugins.CountWire.
// The kernel tells how many packets there were, so acknowledgements and retransmissions count too.
type Conn struct {
	net.Conn
	TCP *net.TCPConn // the same connection; what is read or written through this is not counted

	monitor plugins.Monitor
	headers int

	mu      sync.Mutex
	packets uint32 // as last counted. Like the kernel's, it wraps around
	resent  uint64
}

// Dial connects over TCP. With a nil monitor, nothing is counted.
func Dial(ctx context.Context, dialer *net.Dialer, address string, monitor plugins.Monitor) (*Conn, error) {
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &Conn{Conn: conn, TCP: conn.(*net.TCPConn), monitor: monitor, headers: headersV6}
	if far, ok := conn.RemoteAddr().(*net.TCPAddr); ok && far.IP.To4() != nil {
		c.headers = headersV4
	}
	return c, nil
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.count(n)
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.count(n)
	return n, err
}

// Close counts the packets that have passed since the last read or write, and closes the connection.
func (c *Conn) Close() error {
	c.count(0)
	return c.Conn.Close()
}

func (c *Conn) count(payload int) {
	if c.monitor == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if raw, err := c.TCP.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // A closed connection has no more packets.
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				packets := info.Segs_in + info.Segs_out
				payload += int(packets-c.packets)*c.headers + int(info.Bytes_retrans-c.resent)
				c.packets, c.resent = packets, info.Bytes_retrans
			}
		})
	}
	c.monitor.Count(plugins.CountWire, payload)
}
