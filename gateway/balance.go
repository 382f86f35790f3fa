package gateway

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"stationgate/gateway/config"
)

// remeasureAfter is how long the fastest strategy believes that an endpoint is slow.
const remeasureAfter = time.Minute

// linkFor returns the link that a lane's next flight should take, or nil if it must wait.
//
// A kind is in flight to one endpoint at a time, which keeps each of its streams in order.
func (r *route) linkFor(ln *lane, now time.Time) *link {
	if len(r.links) == 0 {
		return nil
	}
	chosen := r.links[0]
	if len(r.endpoints) > 1 {
		if r.config.Balance != config.Failover && ln.inFlight > 0 {
			return nil // each flight is a turn
		}
		chosen = r.balance(r.preferred(ln, now), now)
	}
	if chosen == nil || (ln.inFlight > 0 && ln.link != chosen) {
		return nil
	}
	return chosen
}

// preferred leaves out the links that have lately stalled, or refused this lane, unless all have.
func (r *route) preferred(ln *lane, now time.Time) []*link {
	links := slices.DeleteFunc(slices.Clone(r.links), func(l *link) bool {
		return now.Before(l.endpoint.shunUntil) || (l.endpoint == ln.refusedBy && now.Before(ln.avoidUntil))
	})
	if len(links) == 0 {
		return r.links
	}
	return links
}

// balance chooses among links, which are in the order of the config.
func (r *route) balance(links []*link, now time.Time) *link {
	// turn is how far an endpoint stands after the one that was last used.
	turn := func(l *link) int {
		return (l.endpoint.number - r.lastEndpoint - 1 + len(r.endpoints)) % len(r.endpoints)
	}
	least := func(cost func(*link) int64) *link {
		return slices.MinFunc(links, func(a, b *link) int { return cmp.Or(cmp.Compare(cost(a), cost(b)), cmp.Compare(turn(a), turn(b))) })
	}
	switch r.config.Balance {
	case config.RoundRobin:
		return least(func(*link) int64 { return 0 })
	case config.LeastBusy:
		return least(func(l *link) int64 { return int64(l.bytes) })
	case config.Fastest:
		return least(func(l *link) int64 {
			if now.Sub(l.endpoint.measured) > remeasureAfter && l.count == 0 {
				return 0
			}
			return int64(cmp.Or(l.endpoint.latency, maxRoundTrip))
		})
	case config.Random:
		return r.draw(links)
	}
	for _, earlier := range r.endpoints[:links[0].endpoint.number] {
		if !earlier.tried.Load() && !slices.ContainsFunc(r.links, func(l *link) bool { return l.endpoint == earlier }) {
			return nil // it may be about to open
		}
	}
	return links[0]
}

func (r *route) draw(links []*link) *link {
	chosen, total := links[0], 0
	for _, l := range links {
		weight := 1
		if l.endpoint.number < len(r.config.Weights) {
			weight = r.config.Weights[l.endpoint.number]
		}
		if total += weight; weight > 0 && rand.N(total) < weight {
			chosen = l
		}
	}
	return chosen
}
