package meter_test

import (
	"io"
	"net"
	"testing"

	"stationgate/plugins"
	"stationgate/plugins/meter"
)

type counter struct {
	plugins.Monitor
	counts map[string]int
}

func (c counter) Count(name string, n int) { c.counts[name] += n }

func TestBothDirectionsAndThePacketsHeadersAreCounted(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if far, err := listener.Accept(); err == nil {
			_, _ = io.Copy(far, far)
			far.Close()
		}
	}()
	monitor := counter{counts: map[string]int{}}
	conn, err := meter.Dial(t.Context(), new(net.Dialer), listener.Addr().String(), monitor)
	if err != nil {
		t.Fatal(err)
	}
	const turns, size, headers = 20, 100, 52
	for range turns {
		if _, err := conn.Write(make([]byte, size)); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadFull(conn, make([]byte, size)); err != nil {
			t.Fatal(err)
		}
	}
	conn.Close()
	// The handshake has three packets. Each packet of data may get an acknowledgement of its own.
	least := 3*headers + 2*turns*(size+headers)
	if got, most := monitor.counts[plugins.CountWire], least+2*turns*headers; got < least || got > most {
		t.Errorf("counted %d bytes, want %d to %d", got, least, most)
	}
}
