package gateway

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/klauspost/compress/gzip"

	"stationgate/gateway/envelope"
	"stationgate/plugins"
	"stationgate/spool"
)

const (
	rateBurst  = 100 * time.Millisecond // how far ahead of its rate limit a sink may be
	headerCost = 6                      // about what a protocol adds to each, in bytes
)

// packer makes the envelopes of one sink.
type packer struct {
	opener  envelope.Opener
	printer *envelope.Printer
	gzip    *gzip.Writer
}

// launch takes a lane's next bulletins from the spool and sends them off. It returns their size.
func (r *route) launch(t turn, now time.Time) int {
	ln, l := t.lane, t.link
	count, room := min(flightCount, r.config.Window-l.count), min(flightBytes, l.window.bytes-l.bytes)
	if ln.probing {
		count = 1
	}
	if t.fair {
		room = min(room, r.credit)
	}
	if r.config.Rate > 0 {
		room = min(room, int(min(flightBytes, float64(r.config.Rate)*rateBurst.Seconds())))
	}
	delay, age := r.config.Delay.Std(), r.gateway.spool.Age()
	if r.config.FallbackFor != "" {
		delay = max(delay, r.config.After.Std())
	}

	f := newFlight()
	f.lane, f.link, f.landed, f.sent = ln, l, l.landed, now
	var expired []refused
	var size int
	var unreadable error
	err := ln.cursor.Take(t.from(), func(it spool.Item) bool {
		if len(f.items) >= count || size >= max(room, 1) || len(expired) >= flightCount {
			return false
		}
		waited := max(0, age-it.Age())
		if waited < delay {
			*t.dueAt() = now.Add(delay - waited)
			return false
		}
		if r.traits.Forgets {
			it.Data = f.keep(it.Data)
		} else {
			it.Data = bytes.Clone(it.Data)
		}
		s, err := r.opener.Open(it.Record())
		if unreadable = err; err != nil {
			return false
		}
		if s.Lifetime > 0 && waited >= s.Lifetime {
			expired = append(expired, refused{ln, it, fmt.Sprintf("it expired: its lifetime is %s", s.Lifetime)})
			return true
		}
		e := r.envelope(f, &s, it, waited, now)
		size += wireSize(&e)
		f.items, f.envelopes, f.ends = append(f.items, it), append(f.envelopes, e), append(f.ends, size)
		return true
	})
	r.hold(expired)
	if len(f.items) > 0 {
		r.dispatch(f, size)
	}
	if err != nil || unreadable != nil {
		r.haltLane(ln, fmt.Errorf("the spool cannot be read: %w", cmp.Or(err, unreadable)), 0)
	}
	return size
}

func (r *route) dispatch(f *flight, size int) {
	ln, l := f.lane, f.link
	f.left, f.answered = len(f.items), make([]bool, len(f.items))
	if l.count == 0 {
		l.progress = f.sent
	}
	r.flights++
	r.lastEndpoint = l.endpoint.number
	ln.served, ln.link, ln.inFlight = r.flights, l, ln.inFlight+f.left
	l.flights, l.count, l.bytes = append(l.flights, f), l.count+f.left, l.bytes+size
	l.outgoing <- f // hasRoom has seen to it that this does not wait
}

func (r *route) envelope(f *flight, s *envelope.Sealed, it spool.Item, waited time.Duration, now time.Time) plugins.Envelope {
	e := r.printer.PrintIn(&f.headers, s, it.Seq(), now)
	if s.Lifetime > 0 {
		e.TTL = max(s.Lifetime-waited, time.Millisecond)
	}
	if r.config.Compress {
		e.Body, e.Encoding = r.compress(e.Body), "gzip"
	}
	return e
}

func (p *packer) compress(body []byte) []byte {
	out := bytes.NewBuffer(make([]byte, 0, 64+len(body)/4))
	if p.gzip == nil {
		p.gzip, _ = gzip.NewWriterLevel(out, 7) // the level is valid
	}
	p.gzip.Reset(out)
	_, _ = p.gzip.Write(body) // a buffer takes everything
	_ = p.gzip.Close()
	return out.Bytes()
}

func wireSize(e *plugins.Envelope) int {
	size := len(e.Body)
	for i := range e.Headers {
		size += len(e.Headers[i].Name) + len(e.Headers[i].Value) + headerCost
	}
	return size
}
