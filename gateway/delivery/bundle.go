package delivery

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"stationgate/gateway/bundle"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
	"stationgate/spool"
)

// Under `bundle = true`, a batch is packed into a bundle for each of its streams. Everything else still counts
// bulletins: the answer to a bundle stands for each of them, and each has its share of the bundle's bytes.

const (
	bundledCount, bundledBytes = 2048, 1 << 20 // the most in one batch, before it is packed
	bundleCost                 = 128           // about how many bytes a protocol adds to a bundle
	firstRatio                 = 1.0 / 16
	limitDoubles               = 30 * time.Second
)

// errSplit stands for the final refusal of a bundle. That holds nothing: its bulletins go again in smaller
// bundles, until one is refused as a probe.
var errSplit = fmt.Errorf("its bundle was refused: %w", plugins.ErrWithdrawn)

// bundling is what a queue has learnt about its bundles.
type bundling struct {
	ratio     float64 // of the size of its last batch, to what that was before it was packed
	limit     int     // half the bulletins of the last bundle that was refused, or 0
	limitedAt time.Time
	released  time.Duration // what was stored by then, on the spool's clock, waits no longer
}

// mostBulletins returns how many bulletins the next batch may have. The limit after a refusal doubles
// at intervals, since the far side may have been mended.
func (b *bundling) mostBulletins(now time.Time) int {
	if b.limit == 0 {
		return bundledCount
	}
	return min(b.limit<<min(now.Sub(b.limitedAt)/limitDoubles, 16), bundledCount)
}

// refused takes in the refusal of a bundle of n bulletins. It may have been too large, or one of them may be to
// blame, and smaller bundles answer both. Once a probe is refused, the size is known not to be the cause.
func (b *bundling) refused(err error, n int, probe bool, now time.Time) {
	switch {
	case plugins.AsRefusal(err).Wait > 0, errors.Is(err, plugins.ErrWithdrawn) && !errors.Is(err, errSplit): // it is not about the bundle
	case probe:
		b.limit = 0
	case n > 1:
		b.limit, b.limitedAt = min(n/2, b.mostBulletins(now)), now
	}
}

// waitLeft returns how much longer a bulletin waits for its bundle to fill. Once one has waited long enough,
// all that were stored by then go with it.
func (b *bundling) waitLeft(it spool.Item, wait, spoolAge time.Duration) time.Duration {
	if wait == 0 || it.Age() <= b.released {
		return 0
	}
	left := wait - max(0, spoolAge-it.Age())
	if left <= 0 {
		b.released = spoolAge
	}
	return left
}

// packer is the memory in which one batch is packed.
type packer struct {
	records []byte // copies of the batch's records
	raw     int    // their size, with that of any that is not copied
	writer  bundle.Writer
}

func (shared *Shared) packer() *packer {
	if p, ok := shared.packers.Get().(*packer); ok {
		return p
	}
	return new(packer)
}

// take returns an item that lasts until the batch is packed, and how many bytes it is likely to take then.
func (p *packer) take(it spool.Item, probe bool, ratio float64) (kept spool.Item, likelySize int) {
	if p.raw += len(it.Data); probe || len(it.Data) >= largeBytes {
		it = it.Keep()
	} else {
		p.records = append(p.records, it.Data...)
		it.Data = p.records[len(p.records)-len(it.Data):]
	}
	return it, 1 + int(float64(len(it.Data))*cmp.Or(ratio, firstRatio))
}

// pack makes the bundles of a batch. A batch that comes out far larger than both its room and its estimate would
// keep urgent bulletins waiting on a slow link. It is left empty, and the next one is made with a better estimate.
func (s *Sender) pack(b *batch, room int) {
	p, estimate := b.packer, b.bytes()
	defer func() {
		b.packer, p.records, p.raw = nil, p.records[:0], 0
		s.shared.packers.Put(p)
	}()
	if len(b.items) == 0 {
		return
	}
	b.sortByStream()
	b.firsts = []int{0}
	for first := 0; first < len(b.items); first = b.firsts[len(b.firsts)-1] {
		s.packFrom(b, first)
	}
	b.queue.bundling.ratio = float64(b.bytes()) / float64(p.raw)
	if len(b.items) > 1 && b.outsideWindow == 0 && b.bytes() > 2*max(room, estimate) {
		b.putBack()
		return
	}
	for i, st := range b.streams {
		st.addInFlight(0, b.ends[i]-b.bytesBefore(i))
	}
}

// sortByStream brings each stream's bulletins together, in their order.
func (b *batch) sortByStream() {
	if !slices.ContainsFunc(b.streams, func(st *stream) bool { return st != b.streams[0] }) {
		return
	}
	var order []*stream
	items := map[*stream][]spool.Item{}
	for i, st := range b.streams {
		if items[st] = append(items[st], b.items[i]); len(items[st]) == 1 {
			order = append(order, st)
		}
	}
	b.items, b.streams = b.items[:0], b.streams[:0]
	for _, st := range order {
		for _, it := range items[st] {
			b.items, b.streams = append(b.items, it), append(b.streams, st)
		}
	}
}

// packFrom makes one bundle, of the batch's bulletins from first on that have the same routing key.
func (s *Sender) packFrom(b *batch, first int) {
	st, w, end := b.streams[first], &b.packer.writer, first
	sealed, _ := s.opener.Open(b.items[first].Record()) // it was opened once before, to find its stream
	e := bundleEnvelope(&sealed)
	e.Attempt, e.TTL = st.attempt, b.timeToLive(b.items[first], &sealed)
	// A bulletin in flight is read again only for its labels, so it does not keep its body. A probe does,
	// since it may have to be held.
	labels := make([]byte, 0, (len(b.items[first].Data)-len(sealed.Body))*leading(b.streams[first:]))
	for w.Start(s.Config.AddHeaders); end < len(b.items) && b.streams[end] == st; end++ {
		it := &b.items[end]
		if sealed, _ = s.opener.Open(it.Record()); sealed.Type != e.Get(plugins.Type) || sealed.Level != e.Level || !w.Add(&sealed, it.Seq()) {
			break
		}
		if ttl := b.timeToLive(*it, &sealed); ttl == 0 || e.TTL > 0 && ttl > e.TTL {
			e.TTL = ttl
		}
		if n := len(it.Data) - len(sealed.Body); !b.probe {
			labels = append(labels, it.Data[:n]...)
			it.Data = labels[len(labels)-n:]
		}
	}
	e.Body = w.Finish()
	b.envelopes, b.firsts = append(b.envelopes, e), append(b.firsts, end)
	size, before := int64(WireSize(&e)), b.bytesBefore(first)
	for i := first; i < end; i++ {
		b.ends[i] = before + int(size*int64(i+1-first)/int64(end-first))
	}
}

// leading counts how many of the streams, from the first on, are the same one.
func leading(streams []*stream) (n int) {
	for n < len(streams) && streams[n] == streams[0] {
		n++
	}
	return n
}

// bundleEnvelope returns an envelope that says where a bundle goes. Its id is short, since it travels, and is
// new at each attempt, since the bulletins may then be others.
func bundleEnvelope(first *envelope.Sealed) plugins.Envelope {
	e := plugins.NewEnvelope(first.Kind, nil)
	e.Bundle, e.Level = true, first.Level
	e.Set(plugins.UUID, base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, rand.Uint64())))
	e.Set(plugins.Type, first.Type)
	e.Set(plugins.Priority, strconv.Itoa(first.Priority))
	e.Set(plugins.IIIII, first.Station)
	e.Set(plugins.CCCC, first.Province)
	return e
}

// putBack empties a batch that has not been sent, and has its queue offer the bulletins again.
func (b *batch) putBack() {
	var all spool.Aside
	for i, st := range b.streams {
		b.queue.cursor.SetAside(&all, b.items[i])
		st.addInFlight(-1, 0)
		st.finishIfIdle()
	}
	b.queue.cursor.PutBack(&all)
	b.items, b.envelopes, b.streams, b.ends = nil, nil, nil, nil
}
