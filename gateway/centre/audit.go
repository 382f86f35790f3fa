package centre

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/stationlist"
	"stationgate/plugins"
)

// Audit is what to expect of a network, and how long to watch it.
type Audit struct {
	Stations []Station               // may be empty; only listed stations can be found silent
	Expected stationlist.Expectation // of the listed stations that have none of their own
	Province string                  // empty for all
	For      time.Duration           // 0 is until ctx ends
	Grace    time.Duration           // a slot this close to the end is not yet due
	Started  func()                  // called once it is listening
}

// Audit watches what reaches the broker. It listens live, since only then is the time of arrival
// known. If the connection breaks, it returns the report so far with the error.
func (b Broker) Audit(ctx context.Context, a Audit) (*Report, error) {
	if a.Province = strings.ToUpper(a.Province); a.Province != "" && !stationlist.IsProvince(a.Province) {
		return nil, fmt.Errorf("province %q is not a code of four letters, such as BCWH", a.Province)
	}
	if a.Province != "" && len(a.Stations) > 0 {
		if _, err := Choose(a.Stations, a.Province, nil); err != nil {
			return nil, err
		}
	}
	l, err := b.listen(ctx, subscription{id: uuid.NewString(), keys: []string{upKey(cmp.Or(a.Province, "*"), "*", "#")}, life: time.Minute})
	if err != nil {
		return nil, err
	}
	defer l.close()
	defer l.deleteQueue()
	t := newTally(a, b.kinds(), time.Now())
	if a.For > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, a.For)
		defer cancel()
	}
	a.Started()
	for {
		select {
		case <-ctx.Done():
			return t.report(time.Now()), nil
		case d, open := <-l.deliveries:
			if !open {
				return t.report(time.Now()), l.lost()
			}
			t.add(d.RoutingKey, d.Headers, time.Now())
			_ = d.Ack(false) // a broken connection ends the deliveries too
		}
	}
}

// tally gathers the facts of an audit.
type tally struct {
	Audit
	kinds  map[string]string
	from   time.Time
	series map[seriesKey]*series

	seed       maphash.Seed
	seen       map[uint64]struct{} // UUIDs, hashed to save memory
	unreadable int
}

type seriesKey struct{ province, station, kind string }

// series is one station's bulletins of one kind.
type series struct {
	Counts
	interval time.Duration
	observed []int64           // Unix seconds
	tickets  map[string]uint64 // the highest of each sender
	times    []sample
}

func newTally(a Audit, kinds map[string]string, from time.Time) *tally {
	t := &tally{Audit: a, kinds: kinds, from: from, series: map[seriesKey]*series{}, seed: maphash.MakeSeed(), seen: map[uint64]struct{}{}}
	for _, s := range a.Stations {
		if a.Province != "" && s.Province != a.Province {
			continue
		}
		expected := s.Expected
		if expected == nil {
			expected = a.Expected
		}
		for kind, interval := range expected {
			t.series[seriesKey{s.Province, s.ID, kind}] = &series{interval: interval}
		}
	}
	return t
}

func (t *tally) add(key string, headers amqp.Table, arrived time.Time) {
	from, ok := originOf(key)
	observed, observedErr := time.Parse(plugins.TimeLayout, header(headers, plugins.OBSTime))
	accepted, acceptedErr := time.Parse(plugins.TimeLayout, header(headers, plugins.SendTime))
	published, publishedErr := time.Parse(plugins.TimeLayout, header(headers, plugins.MQSendTime))
	id := header(headers, plugins.UUID)
	if !ok || id == "" || cmp.Or(observedErr, acceptedErr, publishedErr) != nil {
		t.unreadable++
		return
	}
	name := seriesKey{from.province, from.station, cmp.Or(t.kinds[from.code], from.code)}
	if t.series[name] == nil {
		t.series[name] = &series{interval: cmp.Or(t.Expected[name.kind], stationlist.UsualInterval(name.kind))}
	}
	s := t.series[name]
	s.Received++
	if header(headers, plugins.IIIII) != from.station {
		s.Mislabelled++
		return
	}
	hash := maphash.String(t.seed, id)
	if _, repeat := t.seen[hash]; repeat {
		s.Repeats++
		return
	}
	t.seen[hash] = struct{}{}
	s.observed = append(s.observed, observed.Unix())

	state := header(headers, plugins.TaskState)
	if state == "resend" { // a resent bulletin is old on purpose, and says nothing about delay
		return
	}
	s.checkOrder(header(headers, plugins.Sender), header(headers, plugins.Ticket))
	if state != "backfill" {
		s.times = append(s.times, sample{accepted.Sub(observed), published.Sub(accepted), arrived.Sub(published), arrived.Sub(observed)})
	}
}

// checkOrder goes by Ticket, the order of acceptance. Devices may well give observations out of order.
func (s *series) checkOrder(sender, ticket string) {
	n, err := strconv.ParseUint(ticket, 10, 64)
	switch {
	case err != nil:
	case n < s.tickets[sender]:
		s.OutOfOrder++
	case s.tickets == nil:
		s.tickets = map[string]uint64{sender: n}
	default:
		s.tickets[sender] = n
	}
}

// slots counts the series' slots within a range of time, and those of them that arrived.
func (s *series) slots(kind string, from, to time.Time) (expected, arrived int) {
	step := int64(s.interval / time.Second)
	if step == 0 || to.Before(from) {
		return 0, 0
	}
	// Slots need not lie on the hour: hourly radiation follows the sun.
	var phase int64
	if len(s.observed) > 0 {
		phase = s.observed[0] % step
	} else if kind == plugins.RadiationHourly {
		return int(to.Sub(from) / s.interval), 0
	}
	first, last := (from.Unix()-phase)/step+1, (to.Unix()-phase)/step
	filled := map[int64]bool{}
	for _, observed := range s.observed {
		if slot := (observed - phase + step/2) / step; first <= slot && slot <= last {
			filled[slot] = true
		}
	}
	return int(last - first + 1), len(filled)
}
