package sinks

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func stationID(i int) string { return fmt.Sprint(57400 + i) }

// interleaved returns n minutes of several stations, in the order of time.
func interleaved(stations, from, n int) (all [][]byte) {
	for minute := range n {
		for i := range stations {
			all = append(all, frames(stationID(i), plugins.SurfaceMinute, from+minute, 1)...)
		}
	}
	return all
}

func expectInterleaved(ledger *rig.Ledger, stations, from, n int) [][]byte {
	all := interleaved(stations, from, n)
	for i, frame := range all {
		ledger.Expect(stationID(i%stations), frame)
	}
	return all
}

// A pair is a sink with two endpoints.
type pair struct {
	*station
	ends   [2]*receiver
	pauses [2]atomic.Int64 // that each takes before it answers
	ledger rig.Ledger
	fed    int
}

func startPair(t *testing.T, settings string) *pair {
	p := &pair{}
	for i := range p.ends {
		p.ends[i] = newReceiver(t, &p.ledger, func(http.ResponseWriter, arrival) int {
			time.Sleep(time.Duration(p.pauses[i].Load()))
			return http.StatusOK
		})
	}
	p.station = startStation(t, httpSink("web", p.ends[:]...)+settings+"\n")
	p.WaitUp()
	return p
}

func (p *pair) waitBothUp() {
	p.WaitStatus("both endpoints", func(st rig.Status) bool {
		ends := st.Sink("web").Endpoints
		return len(ends) == 2 && ends[0].Up && ends[1].Up
	})
}

// oneByOne feeds n bulletins, each once the last has arrived, and returns where each went.
func (p *pair) oneByOne(n int) (route []int) {
	for range n {
		frame := minutes(p.fed, 1)[0]
		p.fed++
		p.ledger.Expect("minutes", frame)
		p.write("feed", frame)
		rig.Eventually(p.t, "the bulletin", func() bool { return p.ledger.Tally().Missing == 0 })
		route = append(route, slices.IndexFunc(p.ends[:], func(r *receiver) bool { return r.place(frame) >= 0 }))
	}
	return route
}

func share(route []int, end int) (n int) {
	for _, e := range route {
		if e == end {
			n++
		}
	}
	return n
}

func TestFailoverUsesOnlyTheFirstThatWorksAndReturnsToIt(t *testing.T) {
	t.Parallel()
	p := startPair(t, "")
	p.pauses[0].Store(int64(30 * time.Millisecond)) // which no other strategy would put up with
	if route := p.oneByOne(10); share(route, 0) != 10 {
		t.Errorf("with both up: %v", route)
	}
	p.ends[0].down()
	if route := p.oneByOne(10); share(route, 1) != 10 {
		t.Errorf("with the first down: %v", route)
	}
	p.ends[0].Heal()
	rig.Eventually(t, "traffic to return", func() bool { return p.oneByOne(1)[0] == 0 })
	if route := p.oneByOne(10); share(route, 0) != 10 {
		t.Errorf("after its return: %v", route)
	}
	p.ledger.Settle(t)
}

func TestFailoverLeavesAnEndpointThatConnectsButNeverAnswers(t *testing.T) {
	t.Parallel()
	p := startPair(t, `timeout = "1s"`)
	p.oneByOne(1)
	p.ends[0].Set(rig.Conditions{Swallow: rig.Both})
	if route := p.oneByOne(3); share(route, 1) != 3 {
		t.Errorf("route: %v", route)
	}
}

func TestRoundRobinTakesTurnsHoweverSlowOneIs(t *testing.T) {
	t.Parallel()
	p := startPair(t, `balance = "round-robin"`)
	p.pauses[0].Store(int64(30 * time.Millisecond))
	p.waitBothUp()
	if route := p.oneByOne(20); len(slices.Compact(slices.Clone(route))) != 20 {
		t.Errorf("route: %v", route)
	}
}

// By chance alone this fails less than once in ten million runs.
func TestRandomFollowsTheWeights(t *testing.T) {
	t.Parallel()
	p := startPair(t, "balance = \"random\"\nweights = [1, 4]")
	p.waitBothUp()
	if n := share(p.oneByOne(200), 0); n < 12 || n > 75 {
		t.Errorf("the one with a fifth of the weight got %d of 200", n)
	}
}

func TestFastestPrefersTheOneThatAnswersSooner(t *testing.T) {
	t.Parallel()
	p := startPair(t, `balance = "fastest"`)
	p.pauses[0].Store(int64(3 * time.Second)) // more than a busy machine adds to the other
	p.waitBothUp()
	p.oneByOne(4) // for it to measure them
	if route := p.oneByOne(30); share(route, 1) < 27 {
		t.Errorf("route: %v", route)
	}
}

// Whichever endpoint gets the status bulletin keeps it unanswered. That one was the faster so far,
// or the first, or has its turn, as often as the other.
func TestLeastBusyAvoidsTheOneWithWorkInHand(t *testing.T) {
	t.Parallel()
	p, busy, release := &pair{}, make(chan int, 1), make(chan struct{})
	for i := range p.ends {
		p.ends[i] = newReceiver(t, &p.ledger, func(_ http.ResponseWriter, a arrival) int {
			if a.Get("Type") != "STATUS" {
				return http.StatusOK
			}
			busy <- i
			<-release
			return http.StatusInternalServerError
		})
	}
	p.station = startStation(t, httpSink("web", p.ends[:]...)+"balance = \"least-busy\"\ntimeout = \"5m\"\n")
	defer close(release)
	defer p.Kill()
	p.waitBothUp()
	p.feed(frames(rig.Station, plugins.Status, 0, 1)...)
	rig.Eventually(t, "one to be busy", func() bool { return len(busy) > 0 })
	idle := 1 - <-busy
	for i := range 10 {
		if i == 5 {
			time.Sleep(2 * time.Second) // Work whose answer is overdue is still in hand.
		}
		if route := p.oneByOne(1); route[0] != idle {
			t.Fatalf("a bulletin went to the busy one")
		}
		p.WaitStatus("its answer to be in", func(st rig.Status) bool { return st.Sink("web").InFlight == 1 })
	}
}

func TestStreamsKeepTheirOrderUnderEveryStrategy(t *testing.T) {
	t.Parallel()
	for _, balance := range []string{"failover", "round-robin", "random", "least-busy", "fastest"} {
		t.Run(balance, func(t *testing.T) {
			p := startPair(t, fmt.Sprintf("balance = %q", balance))
			p.pauses[0].Store(int64(2 * time.Millisecond))
			for round := range 6 {
				p.feed(expectInterleaved(&p.ledger, 10, round*20, 20)...)
				if round == 3 {
					p.ends[0].down()
				}
			}
			p.ledger.Settle(t)
		})
	}
}
