package rig

import (
	"context"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Direction is a set of the two ways through a Link.
type Direction int

// Up is from the client to the server.
const (
	Up Direction = 1 << iota
	Down
	Both = Up | Down
)

// Conditions is the state of a Link. The zero value is a good link.
type Conditions struct {
	Delay time.Duration // each way, so half of the round trip
	Rate  int           // bytes a second, each way on each connection; 0 is unlimited

	// Stall stops bytes until the conditions change, once a connection has carried StallAfter that way.
	Stall      Direction
	StallAfter int
	// Swallow throws bytes away. A connection that has lost any stays silent that way for good, as
	// behind a firewall that has forgotten it.
	Swallow Direction
	// Refuse resets each new connection.
	Refuse bool
}

// Link is a TCP proxy that can be made as bad as a station's line.
type Link struct {
	Addr string // where clients connect

	target   string
	routines sync.WaitGroup

	mu          sync.Mutex
	conditions  Conditions
	changed     chan struct{}
	circuits    map[*circuit]bool
	connections int
	carried     map[Direction]int
}

// circuit is one connection through the link.
type circuit struct {
	client, server *net.TCPConn
	cut            context.CancelFunc
}

// NewLink starts a proxy to the target address, which lasts as long as the test.
func NewLink(t testing.TB, target string) *Link {
	t.Helper()
	return newLinkAt(t, "127.0.0.1:0", target)
}

func newLinkAt(t testing.TB, address, target string) *Link {
	t.Helper()
	// Loopback's 64 KiB segments would give the client megabytes of send buffer from the start.
	// Go's keep-alive probes, which no broker sends, would count among the client's bytes on the wire.
	config := net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1400) // only realism depends on it
		})
	}}
	listener, err := config.Listen(context.Background(), "tcp", address)
	Must(t, err)
	l := &Link{
		Addr: listener.Addr().String(), target: target,
		changed: make(chan struct{}), circuits: map[*circuit]bool{}, carried: map[Direction]int{},
	}
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() {
		listener.Close()
		cancel()
		l.routines.Wait()
	})
	l.routines.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.routines.Go(func() { l.serve(ctx, client.(*net.TCPConn)) })
		}
	})
	return l
}

// Set changes the conditions, for the connections that are open too.
func (l *Link) Set(c Conditions) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conditions = c
	close(l.changed)
	l.changed = make(chan struct{})
}

// Heal makes it a good link.
func (l *Link) Heal() { l.Set(Conditions{}) }

// Reset ends every open connection with a TCP reset, and loses what was on its way.
func (l *Link) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.circuits {
		c.cut()
		reset(c.client)
		reset(c.server)
	}
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // it may be closed already
	conn.Close()
}

// Connections returns how many connections have been tried.
func (l *Link) Connections() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.connections
}

// Carried returns how many bytes have entered the link, Up or Down, swallowed ones too.
func (l *Link) Carried(way Direction) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.carried[way]
}

func (l *Link) now() (Conditions, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.conditions, l.changed
}

func (l *Link) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *Link) serve(ctx context.Context, client *net.TCPConn) {
	l.locked(func() { l.connections++ })
	if now, _ := l.now(); now.Refuse {
		reset(client)
		return
	}
	server, err := net.DialTimeout("tcp", l.target, Patience)
	if err != nil {
		reset(client)
		return
	}
	ctx, cut := context.WithCancel(ctx)
	c := &circuit{client, server.(*net.TCPConn), cut}
	l.locked(func() {
		if l.circuits[c] = true; l.conditions.Refuse { // It was still being dialled, and so has escaped a Reset.
			cut()
		}
	})
	l.routines.Go(func() { l.carry(ctx, c, Up, c.client, c.server) })
	l.routines.Go(func() { l.carry(ctx, c, Down, c.server, c.client) })
	<-ctx.Done()
	l.locked(func() { delete(l.circuits, c) })
	client.Close()
	server.Close()
}

// packet is bytes on their way. One without any is the end of the stream.
type packet struct {
	bytes []byte
	due   time.Time
}

// carry reads one direction of a circuit, and applies the conditions to it.
func (l *Link) carry(ctx context.Context, c *circuit, way Direction, from, to *net.TCPConn) {
	wire := make(chan packet, 1024)
	l.routines.Go(func() { deliver(ctx, c, wire, to) })
	var (
		buffer    = make([]byte, 64<<10)
		passed    int
		swallowed bool
		free      time.Time // when the line has sent all that it was given
	)
	for {
		size := len(buffer)
		if now, _ := l.now(); now.Rate > 0 {
			size = min(size, now.Rate/50+1)
			_ = from.SetReadBuffer(8 << 10) // a slow line holds little, so the sender must feel it
		}
		n, err := from.Read(buffer[:size])
		l.locked(func() { l.carried[way] += n })
		for rest := buffer[:n]; len(rest) > 0 || err != nil; {
			now, room := l.admit(ctx, way, passed, len(rest))
			if swallowed = swallowed || now.Swallow&way != 0; swallowed || ctx.Err() != nil {
				break
			}
			if now.Rate > 0 {
				free = later(free, time.Now().Add(-50*time.Millisecond)).Add(time.Duration(room) * time.Second / time.Duration(now.Rate))
				sleepUntil(ctx, free)
			}
			select {
			case wire <- packet{append([]byte(nil), rest[:room]...), time.Now().Add(now.Delay)}:
			case <-ctx.Done():
			}
			if room == 0 {
				break
			}
			passed, rest = passed+room, rest[room:]
		}
		if err != nil {
			return
		}
	}
}

// admit waits out a stall, and returns how many of the next n bytes may pass.
func (l *Link) admit(ctx context.Context, way Direction, passed, n int) (Conditions, int) {
	for {
		now, changed := l.now()
		if now.Stall&way == 0 {
			return now, n
		}
		if passed < now.StallAfter {
			return now, min(n, now.StallAfter-passed)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return now, 0
		}
	}
}

func deliver(ctx context.Context, c *circuit, wire <-chan packet, to *net.TCPConn) {
	defer c.cut()
	for {
		select {
		case <-ctx.Done():
			return
		case p := <-wire:
			sleepUntil(ctx, p.due)
			if _, err := to.Write(p.bytes); err != nil || len(p.bytes) == 0 {
				return
			}
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func sleepUntil(ctx context.Context, when time.Time) {
	if wait := time.Until(when); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}
