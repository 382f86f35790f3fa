package centre

import (
	"cmp"
	"strconv"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/gateway/ingest"
	"stationgate/gateway/network"
	"stationgate/gateway/stationlist"
	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// tally gathers the facts of an audit. It reads messages, and counts slots, with a receiver's code.
type tally struct {
	Audit
	kinds  map[string]string
	unpack ingest.Unpack
	series map[seriesKey]*series

	from, heard time.Time // it has had every message between these, but for those of unheard
	unheard     []Span

	seen       map[uuid.UUID]struct{}
	unreadable int
}

type seriesKey struct{ province, station, kind string }

// series is one station's bulletins of one kind.
type series struct {
	Counts
	interval time.Duration
	observed []int64           // Unix seconds
	tickets  map[string]uint64 // the highest of each sender
	times    [stages][]time.Duration
}

// The stages of a bulletin's way, in the order of Row's fields.
const (
	observationToSend = iota
	inSpool
	inTransit
	endToEnd
	stages
)

func newTally(a Audit, kinds map[string]string, from time.Time) *tally {
	t := &tally{
		Audit: a, kinds: kinds, unpack: ingest.NewUnpack(config.Default()), series: map[seriesKey]*series{},
		from: from, heard: from, seen: map[uuid.UUID]struct{}{}, unheard: []Span{},
	}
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

// restart notes that the messages since the last one heard are gone, so that no station is blamed for them.
func (t *tally) restart(now time.Time) {
	t.unheard, t.heard = append(t.unheard, Span{t.heard.UTC(), now.UTC()}), now
}

// add counts a message. One that waited for the audit to connect again says nothing about delay or order.
func (t *tally) add(d *amqp.Delivery, arrived time.Time, waited bool) {
	from, ok := originOf(d.RoutingKey)
	if !ok {
		t.unreadable++
		return
	}
	name := seriesKey{from.province, from.station, cmp.Or(t.kinds[from.code], from.code)}
	published, _ := time.Parse(plugins.TimeLayout, header(d.Headers, plugins.MQSendTime)) // a bundle has none
	for _, b := range t.unpack(&plugins.Message{Headers: broker.AMQPHeaders(d.Headers), Body: d.Body, Encoding: d.ContentEncoding}, arrived) {
		_, repeat := t.seen[b.UUID]
		if b.Held != "" {
			t.unreadable++
			continue
		} else if repeat && d.Redelivered {
			continue
		}
		if t.series[name] == nil {
			t.series[name] = &series{interval: cmp.Or(t.Expected[name.kind], stationlist.UsualInterval(name.kind))}
		}
		s := t.series[name]
		switch s.Received++; {
		case b.Station != from.station:
			s.Mislabelled++
		case repeat:
			s.Repeats++
		default:
			t.seen[b.UUID], s.observed = struct{}{}, append(s.observed, b.Observed)
			if !waited && b.State != envelope.Resend { // a resent bulletin is old on purpose
				s.checkOrder(b.Sender, b.ReceivedTicket())
				s.addTimes(&b, published, arrived)
			}
		}
	}
}

func (s *series) addTimes(b *envelope.Sealed, published, arrived time.Time) {
	if b.State == envelope.Backfill {
		return
	}
	add := func(stage int, from, to time.Time) {
		if !from.IsZero() && !to.IsZero() {
			s.times[stage] = append(s.times[stage], to.Sub(from))
		}
	}
	observed, accepted := time.Unix(b.Observed, 0), time.UnixMilli(b.Sent)
	add(observationToSend, observed, accepted)
	add(inSpool, accepted, published)
	add(inTransit, published, arrived)
	add(endToEnd, observed, arrived)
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

// countSlots fills in a series' slots that fell due while the audit heard everything, and those of them that arrived.
func (t *tally) countSlots(kind string, s *series) {
	s.Expected, s.Arrived = 0, 0
	from := t.from
	for _, unheard := range append(t.unheard, Span{From: t.heard}) {
		to := unheard.From.Add(-t.Grace)
		switch {
		case s.interval == 0 || to.Before(from):
		case len(s.observed) == 0 && kind == plugins.RadiationHourly: // it follows the sun, so its minute is not known
			s.Expected += int(to.Sub(from) / s.interval)
		default:
			counts := network.CountSeries(s.observed, s.interval, from.Add(time.Second), to)
			s.Expected, s.Arrived = s.Expected+int(counts.Expected), s.Arrived+int(counts.Arrived)
		}
		from = unheard.To
	}
}
