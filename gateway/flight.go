package gateway

import (
	"sync"
	"sync/atomic"
	"time"

	"stationgate/plugins"
	"stationgate/spool"
)

const flightCount, flightBytes = 512, 512 << 10

// flight is one batch, from being taken until its last answer.
type flight struct {
	lane *lane
	link *link
	*cargo
	passed   atomic.Bool // Send has returned
	landed   int64       // the link's count when it was sent
	sent     time.Time
	answered []bool // guarded by the route's inbox
	left     int
}

// cargo is a flight's memory. It would be most of the gateway's garbage, so it is used again.
type cargo struct {
	items     []spool.Item
	data      []byte // of the items, if the sink forgets their bodies
	envelopes []plugins.Envelope
	headers   []plugins.Header
	ends      []int // the bytes of the batch up to and with each item
}

var cargoes = sync.Pool{New: func() any { return new(cargo) }}

func newFlight() *flight { return &flight{cargo: cargoes.Get().(*cargo)} }

// keep returns a copy of data that lasts until the cargo is recycled.
func (c *cargo) keep(data []byte) []byte {
	if cap(c.data)-len(c.data) < len(data) {
		c.data = make([]byte, 0, max(len(data), min(2*cap(c.data), flightBytes+flightBytes/8)))
	}
	start := len(c.data)
	c.data = append(c.data, data...)
	return c.data[start:len(c.data):len(c.data)]
}

func (c *cargo) recycle() {
	clear(c.items)
	clear(c.envelopes)
	*c = cargo{c.items[:0], c.data[:0], c.envelopes[:0], c.headers[:0], c.ends[:0]}
	cargoes.Put(c)
}
