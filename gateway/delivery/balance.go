package delivery

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"stationgate/gateway/config"
)

// remeasureAfter is how long the fastest strategy believes that an endpoint is slow.
const remeasureAfter = time.Minute

// connectionFor returns the connection that a queue's next batch should take, or nil if it must wait.
//
// A kind is in flight to one endpoint at a time, which keeps each of its streams in order.
func (s *Sender) connectionFor(q *queue, now time.Time) *connection {
	if len(s.connections) == 0 {
		return nil
	}
	if len(s.endpoints) > 1 && s.Config.Balance != config.Failover && q.inFlight > 0 {
		return nil // each batch may go to another
	}
	if now.After(q.avoidUntil) {
		q.avoid = nil
	}
	chosen := s.choose(q.avoid, now)
	if chosen == nil || (q.inFlight > 0 && q.connection != chosen) {
		return nil
	}
	return chosen
}

// choose picks an open connection. It leaves out those that have lately stalled, and the endpoint to
// avoid, unless that would leave none.
func (s *Sender) choose(avoid *endpoint, now time.Time) *connection {
	if len(s.endpoints) == 1 {
		return s.connections[0]
	}
	open := slices.DeleteFunc(slices.Clone(s.connections), func(c *connection) bool {
		return now.Before(c.endpoint.avoidUntil) || c.endpoint == avoid
	})
	if len(open) == 0 {
		open = s.connections
	}
	return s.balance(open, now)
}

// balance chooses among open connections, which are in the order of the config.
func (s *Sender) balance(open []*connection, now time.Time) *connection {
	// turn is how far an endpoint stands after the one that was last used.
	turn := func(c *connection) int {
		return (c.endpoint.number - s.lastEndpoint - 1 + len(s.endpoints)) % len(s.endpoints)
	}
	least := func(cost func(*connection) int64) *connection {
		return slices.MinFunc(open, func(a, b *connection) int {
			return cmp.Or(cmp.Compare(cost(a), cost(b)), cmp.Compare(turn(a), turn(b)))
		})
	}
	switch s.Config.Balance {
	case config.RoundRobin:
		return least(func(*connection) int64 { return 0 })
	case config.LeastBusy:
		return least(func(c *connection) int64 { return int64(c.allBytes) })
	case config.Fastest:
		return least(func(c *connection) int64 {
			if now.Sub(c.endpoint.measured) > remeasureAfter && c.count == 0 {
				return 0
			}
			return int64(cmp.Or(c.endpoint.latency, maxRoundTrip))
		})
	case config.Random:
		return s.draw(open)
	}
	for _, earlier := range s.endpoints[:open[0].endpoint.number] {
		if !earlier.tried.Load() && !slices.ContainsFunc(s.connections, func(c *connection) bool { return c.endpoint == earlier }) {
			return nil // it may be about to open
		}
	}
	return open[0]
}

func (s *Sender) draw(open []*connection) *connection {
	chosen, total := open[0], 0
	for _, c := range open {
		weight := 1
		if c.endpoint.number < len(s.Config.Weights) {
			weight = s.Config.Weights[c.endpoint.number]
		}
		if total += weight; weight > 0 && rand.N(total) < weight {
			chosen = c
		}
	}
	return chosen
}

// measure takes in how long an endpoint took to answer.
func (ep *endpoint) measure(took time.Duration, now time.Time) {
	if now.Sub(ep.measured) > remeasureAfter {
		ep.latency = took
	}
	ep.latency, ep.measured = (3*ep.latency+took)/4, now
}
