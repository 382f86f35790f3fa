package probe

import (
	"context"
	"io"
	"math/bits"
	"os"
	"sync"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/line"
)

// transcode returns what a receiver reads of bytes that were sent with other settings. It works bit by bit, as
// a UART does, and gives NUL for a framing or parity error, as the port is set to.
func transcode(data []byte, from, to line.Options) (read []byte) {
	parityBit := func(o line.Options, b byte) bool { return (bits.OnesCount8(b)%2 == 1) == (o.Parity == "even") }
	var levels []bool
	for _, b := range data {
		b &= byte(1<<from.DataBits - 1)
		levels = append(levels, false)
		for i := range from.DataBits {
			levels = append(levels, b>>i&1 == 1)
		}
		if from.HasParity() {
			levels = append(levels, parityBit(from, b))
		}
		levels = append(levels, true)
	}
	step := float64(from.Baud) / float64(to.Baud) // one of the receiver's bits, in the sender's
	level := func(at float64) bool { return int(at) >= len(levels) || levels[int(at)] }
	for edge := 0; edge < len(levels); edge++ {
		at := float64(edge) + step/2
		if levels[edge] || edge > 0 && !levels[edge-1] || level(at) {
			continue
		}
		var b byte
		for i := range to.DataBits {
			if at += step; level(at) {
				b |= 1 << i
			}
		}
		sound := true
		if to.HasParity() {
			at += step
			sound = level(at) == parityBit(to, b)
		}
		if at += step; !sound || !level(at) {
			b = 0
		}
		read, edge = append(read, b), int(at)
	}
	return read
}

// A wire joins the probe to a device whose speed and framing are fixed. It is the probe's port.
type wire struct {
	ctx              context.Context
	device           line.Options
	echoes           bool
	toProbe, toWrite chan []byte

	mu       sync.Mutex
	probe    line.Options
	deadline time.Time
	unread   []byte
	written  [][]byte
}

func (w *wire) retune(o *line.Options, _ line.Port) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.probe = *o
	return nil
}

func (w *wire) Read(p []byte) (int, error) {
	for len(w.unread) == 0 {
		select {
		case w.unread = <-w.toProbe:
		case <-time.After(time.Until(w.deadline)):
			return 0, os.ErrDeadlineExceeded
		}
	}
	n := copy(p, w.unread)
	w.unread = w.unread[n:]
	return n, nil
}

func (w *wire) Write(p []byte) (int, error) {
	w.written = append(w.written, p)
	if w.echoes {
		w.toProbe <- p
	}
	arrives := transcode(p, w.probe, w.device)
	time.AfterFunc(w.probe.Transmission(len(p)), func() { w.toWrite <- arrives })
	return len(p), nil
}

func (w *wire) SetReadDeadline(t time.Time) error { w.deadline = t; return nil }
func (*wire) SetWriteDeadline(time.Time) error    { return nil }
func (*wire) Close() error                        { return nil }

// deviceEnd is the other end of a wire.
type deviceEnd struct{ *wire }

func (d deviceEnd) Read(p []byte) (int, error) {
	for {
		select {
		case data := <-d.toWrite:
			if len(data) > 0 {
				return copy(p, data), nil
			}
		case <-d.ctx.Done():
			return 0, io.EOF
		}
	}
}

func (d deviceEnd) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case d.toProbe <- transcode(p, d.device, d.probe):
	default: // nobody reads any more
	}
	return len(p), nil
}

// sends is a device that answers nothing, and sends the same text again and again.
func sends(text string, every time.Duration) func(context.Context, io.ReadWriter) {
	return func(ctx context.Context, port io.ReadWriter) {
		for plugins.Sleep(ctx, every) {
			_, _ = io.WriteString(port, text) // a wire never fails
		}
	}
}
