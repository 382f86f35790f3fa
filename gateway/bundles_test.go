package gateway

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/bundle"
	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/gateway/stored"
	"stationgate/plugins"
)

func bundled(s *config.Sink) { s.Bundle = true }

// unpack returns the envelopes in a bundle, or the envelope itself if it is none.
func unpack(e *plugins.Envelope) (list []plugins.Envelope) {
	if !e.Bundle {
		return []plugins.Envelope{*e}
	}
	bulletins, err := new(bundle.Reader).Read(e.Body)
	if err != nil {
		panic(err)
	}
	for _, b := range bulletins {
		list = append(list, envelope.NewPrinter(envelope.Style{}).Print(&b.Sealed, b.Ticket, time.Now()))
	}
	return list
}

// unpacked returns a far side that has got singly what this one got in bundles.
func (f *farSide) unpacked() *farSide {
	singly := &farSide{}
	for _, a := range f.arrivals() {
		for _, e := range unpack(&a.Envelope) {
			singly.got = append(singly.got, arrival{e, a.endpoint, a.at})
		}
	}
	return singly
}

// submitNoise is submit, for bodies that do not compress.
func (s *station) submitNoise(kind string, n, size int) (words []string) {
	s.t.Helper()
	bulletins := make([]plugins.Bulletin, n)
	for i := range bulletins {
		s.next++
		words, bulletins[i] = append(words, fmt.Sprintf("%s#%d", kind, s.next)), plugins.Bulletin{Kind: kind, Body: make([]byte, size)}
		_, _ = rand.NewChaCha8([32]byte{byte(s.next), byte(s.next >> 8)}).Read(bulletins[i].Body)
		copy(bulletins[i].Body, words[i]+" ")
	}
	_, err := s.writer.Submit(bulletins)
	must(s.t, err)
	return words
}

func TestALoneBulletinLeavesAtOnceAndABacklogInFewBundles(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{}
		s := run(t, settings(dir, map[string]config.Sink{"up": sinkTo(far, bundled)}))
		lone := s.submit(plugins.SurfaceMinute, 1, 500)
		pass(0)
		expect(t, far.unpacked(), lone)
		backlog := s.submit(plugins.SurfaceMinute, 3000, 500)
		pass(0)
		result := s.submit(plugins.Result, 1, 20)
		pass(0)
		expect(t, far.unpacked(), lone, backlog, result)
		got := far.arrivals()
		if last := len(got) - 1; last > 20 || !got[0].Bundle || got[last].Bundle {
			t.Errorf("%d messages; the first is a bundle: %v; the result is: %v", len(got), got[0].Bundle, got[last].Bundle)
		}
		if up := s.health.Status().Sinks[0]; up.Delivered != 3002 || up.Backlog != 0 {
			t.Errorf("the status counts %+v", up)
		}
	})
}

func TestABundleHasOneRoutingKeyAndEachStreamKeepsItsOrder(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{}
		s := run(t, settings(dir, map[string]config.Sink{"up": sinkTo(far, bundled)}))
		var bulletins []plugins.Bulletin
		for i := range 600 {
			body := fmt.Sprintf("%03d %s", i, []string{"text", "BUFR"}[i/100%2]) // which have different Types
			bulletins = append(bulletins, plugins.Bulletin{Kind: plugins.AcidRain, Station: fmt.Sprint("A", i%3), Regional: i >= 550, Body: []byte(body)})
		}
		_, err := s.writer.Submit(bulletins)
		must(t, err)
		pass(time.Second)
		key := func(e *plugins.Envelope) string {
			return e.Get(plugins.CCCC) + e.Level + e.Get(plugins.IIIII) + e.Get(plugins.Type) + e.Get(plugins.Priority)
		}
		last, count := map[string]string{}, 0
		for _, a := range far.arrivals() {
			for _, e := range unpack(&a.Envelope) {
				station := e.Get(plugins.IIIII)
				if key(&e) != key(&a.Envelope) || string(e.Body) <= last[station] {
					t.Fatalf("%s of %s came under %s, after %s", e.Body, key(&e), key(&a.Envelope), last[station])
				}
				last[station], count = string(e.Body), count+1
			}
		}
		if count != 600 || len(far.arrivals()) > 40 {
			t.Errorf("%d bulletins came in %d bundles", count, len(far.arrivals()))
		}
	})
}

func TestWhatIsUrgentOrFreshPassesABacklogOfBundles(t *testing.T) {
	for order, kind := range map[string]string{config.OldestFirst: plugins.SurfaceHourly, config.FreshFirst: plugins.Status} {
		t.Run(order, func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				far := &farSide{rate: 1200, down: map[int]bool{0: true}}
				s := run(t, settings(dir, map[string]config.Sink{"up": sinkTo(far, bundled, func(s *config.Sink) { s.Order = order })}))
				// The backlog stops compressing half way, which must not make its bundles too long for the link.
				s.submit(plugins.Status, 600, 9000)
				s.submitNoise(plugins.Status, 300, 900)
				far.change(func() { far.down = nil })
				for pass(11 * time.Second); s.health.Status().Sinks[0].Backlog > 0; {
					word := s.submit(kind, 1, 500)[0]
					if pass(20 * time.Second); !slices.Contains(far.unpacked().bodies(), word) {
						t.Fatalf("%s has not passed the backlog in 20 s", word)
					}
				}
				if got := len(far.unpacked().got); got < 910 || got != s.next || far.opens > 12 {
					t.Errorf("%d of %d arrived, and the sink was opened %d times", got, s.next, far.opens)
				}
			})
		})
	}
}

func TestTheSlowestLinkIsNotTakenForDeadUnderBundles(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{rate: 120}
		s := run(t, settings(dir, map[string]config.Sink{"up": sinkTo(far, bundled)}))
		words := s.submitNoise(plugins.Other, 100, 300)
		pass(10 * time.Minute)
		if expect(t, far.unpacked(), words); far.opens != 1 {
			t.Errorf("the sink was opened %d times: %s", far.opens, s.log.lines)
		}
	})
}

func TestAKindWaitsToFillItsBundleAndNoOtherDoes(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far, spare := &farSide{}, &farSide{}
		s := run(t, settings(dir, map[string]config.Sink{
			"up": sinkTo(far, bundled, func(s *config.Sink) {
				s.BundleWait = map[string]plugins.Duration{plugins.Status: plugins.Duration(15 * time.Minute)}
			}),
			"spare": sinkTo(spare, func(s *config.Sink) { s.FallbackFor = "up" }),
		}))
		for range 32 {
			pass(61 * time.Second)
			s.submit(plugins.Status, 1, 9000)
			word := s.submit(plugins.SurfaceMinute, 1, 500)[0]
			if pass(0); !slices.Contains(far.unpacked().bodies(), word) {
				t.Fatalf("%s waits", word)
			}
		}
		var counts []int
		for _, a := range far.arrivals() {
			if a.Kind == plugins.Status {
				counts = append(counts, len(unpack(&a.Envelope)))
			}
		}
		if len(counts) > 3 || counts[len(counts)-1] != 15 || len(far.unpacked().got) != 32+30 || len(spare.arrivals()) > 0 {
			t.Errorf("status came in bundles of %v, and the fallback got %d", counts, len(spare.arrivals()))
		}
	})
}

func TestARefusedBundleIsSplitUntilOnlyTheBulletinToBlameIsHeld(t *testing.T) {
	for name, refusal := range map[string]func(error) error{"for good": plugins.Never, "for now": plugins.Later} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				refused := 0
				far := &farSide{orderly: true, verdict: func(e *plugins.Envelope) error {
					if len(e.Body) <= 3000 {
						return nil
					}
					refused++
					return refusal(errors.New("too large"))
				}}
				s := run(t, settings(dir, map[string]config.Sink{"up": sinkTo(far, bundled)}))
				before, large, after := s.submitNoise(plugins.Other, 500, 100), s.submitNoise(plugins.Other, 1, 4000), s.submitNoise(plugins.Other, 500, 100)
				pass(5 * time.Minute)
				got := far.unpacked().bodies()
				if name == "for now" { // A trial sends one later bulletin ahead, to find out that only the large one is refused.
					slices.SortStableFunc(got, func(a, b string) int { return len(a) - len(b) })
				}
				if !slices.Equal(got, slices.Concat(before, after)) || refused > 60 || len(far.arrivals()) > 250 {
					t.Errorf("%d bulletins in %d bundles, and %d refusals: %.300s", len(got), len(far.arrivals()), refused, fmt.Sprint(got))
				}
				held := s.list(stored.Selection{Held: true})
				if len(held) != 1 || len(held[0].Envelope.Body) != 4000 || !strings.HasPrefix(string(held[0].Envelope.Body), large[0]) {
					t.Errorf("held: %.200v", held)
				}
			})
		})
	}
}

func TestABundleLivesAsLongAsItsLastBulletin(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{down: map[int]bool{0: true}}
		cfg := settings(dir, map[string]config.Sink{"up": sinkTo(far, bundled)})
		cfg.Kinds[plugins.Status] = config.Kind{Type: "STATUS", Lifetime: plugins.Duration(time.Hour)}
		s := run(t, cfg)
		var words []string
		for range 3 {
			pass(40 * time.Minute)
			words = append(words, s.submit(plugins.Status, 1, 100)...)
		}
		far.change(func() { far.down = nil })
		pass(time.Minute)
		expect(t, far.unpacked(), words[1:])
		if got, held := far.arrivals(), s.list(stored.Selection{Held: true}); len(got) != 1 || got[0].TTL < 59*time.Minute || len(held) != 1 {
			t.Errorf("%d bundles, the first to live %v, and %d held", len(got), got[0].TTL, len(held))
		}
	})
}
