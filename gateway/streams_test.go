package gateway

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/health"
	"stationgate/gateway/stored"
	"stationgate/plugins"
)

// submitFrom is submit for several stations, which take turns. It returns each one's words.
func (s *station) submitFrom(kind string, each int, stations ...string) map[string][]string {
	s.t.Helper()
	words, bulletins := map[string][]string{}, []plugins.Bulletin{}
	for range each {
		for _, id := range stations {
			s.next++
			word := fmt.Sprintf("%s/%s#%d", id, kind, s.next)
			words[id] = append(words[id], word)
			bulletins = append(bulletins, plugins.Bulletin{Kind: kind, Station: id, Body: []byte(word + strings.Repeat(" ", 500))})
		}
	}
	_, err := s.writer.Submit(bulletins)
	must(s.t, err)
	return words
}

func (f *farSide) from(stream string) []string {
	return slices.DeleteFunc(f.bodies(), func(word string) bool { return !strings.HasPrefix(word, stream) })
}

func (f *farSide) judgeBy(verdict func(*plugins.Envelope) error) {
	f.change(func() { f.verdict = verdict })
}

// answering gives the answer to the bulletins whose header has one of the values, and takes the rest.
func answering(answer error, header plugins.Field, values ...string) func(*plugins.Envelope) error {
	return func(e *plugins.Envelope) error {
		if slices.Contains(values, e.Get(header)) {
			return answer
		}
		return nil
	}
}

var errUnroutable = plugins.Later(errors.New("unroutable"))

func quickLink() *farSide { return &farSide{delay: map[int]time.Duration{0: time.Millisecond}} }

func stationIDs(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint(50000+i))
	}
	return ids
}

func TestAStuckStreamHoldsUpNoOtherAndHealsInOrder(t *testing.T) {
	for alarm, answer := range map[string]error{"refused:": errUnroutable, "unanswered:": errSilence} {
		t.Run(alarm, func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				far, ids := quickLink(), stationIDs(60)
				far.verdict = answering(answer, plugins.IIIII, ids[:20]...)
				s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
				sent := s.submitFrom(minute, 50, ids...)
				pass(time.Minute)
				for range 60 {
					live := s.submitFrom(minute, 1, ids...)
					pass(100 * time.Millisecond)
					for _, id := range ids {
						sent[id] = append(sent[id], live[id]...)
					}
					if got := far.from(ids[59]); !slices.Equal(got, sent[ids[59]]) {
						t.Fatalf("%d of a healthy stream's %d have arrived", len(got), len(sent[ids[59]]))
					}
					for range 6 {
						if pass(10 * time.Second); !s.alarmed(alarm+minute) || s.health.Status().Verdict() != health.Critical {
							t.Fatalf("%+v", s.health.Status().Alarms)
						}
					}
				}
				far.judgeBy(nil)
				pass(10 * time.Minute)
				for _, id := range ids {
					if got := far.from(id); !slices.Equal(got, sent[id]) {
						t.Fatalf("station %s: got %v\nwant %v", id, got, sent[id])
					}
				}
				if status := s.health.Status(); !status.Healthy || far.opens > 45 {
					t.Fatalf("opened %d times; %+v", far.opens, status.Alarms)
				}
			})
		})
	}
}

func TestAKindThatIsNeverAnsweredStarvesNoOther(t *testing.T) {
	for _, kinds := range [][2]string{{hourly, minute}, {status, minute}} {
		for _, stations := range []int{1, 3000} {
			t.Run(fmt.Sprint(kinds[0], " of ", stations), func(t *testing.T) {
				simulate(t, func(t *testing.T, dir string) {
					far := quickLink()
					far.verdict = func(e *plugins.Envelope) error { return map[string]error{kinds[0]: errSilence}[e.Kind] }
					s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
					s.submitFrom(kinds[0], max(2, 24/stations), stationIDs(stations)...)
					var sent []string
					for i := range 30 {
						sent = append(sent, s.submit(kinds[1], 1, 500)...)
						pass(5 * time.Second)
						expect(t, far, sent)
						if pass(5 * time.Second); i > 3 && s.health.Status().Verdict() != health.Critical {
							t.Fatalf("after %d: %+v", i, s.health.Status().Alarms)
						}
					}
				})
			})
		}
	}
}

func TestABulletinThatIsAlwaysRefusedIsHeldOnceALaterOneIsTaken(t *testing.T) {
	for _, bad := range []int{1, 3, 100} {
		t.Run(fmt.Sprint(bad, " in a row"), func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				far := quickLink()
				far.verdict = answering(errUnroutable, plugins.Length, "101")
				s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
				s.submit(minute, bad, 101)
				pass(5 * time.Second)
				good := s.submit(minute, 20, 100)
				if pass(time.Minute); bad > 4 {
					good = slices.Concat(good[19:], good[:19]) // the newest showed that the stream works
				}
				expect(t, far, good)
				if held := s.list(stored.Selection{Held: true}); len(held) != bad || !strings.Contains(held[0].Held, "unroutable") || s.alarmed("refused:"+minute) {
					t.Fatalf("%d held; %+v", len(held), s.health.Status().Alarms)
				}
			})
		})
	}
}

func TestAFarSideThatIsBusyHasNothingHeldOrReordered(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := quickLink()
		far.verdict = answering(&plugins.Refusal{Err: errors.New("full"), Wait: time.Millisecond}, plugins.Length, "101")
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		first := s.submit(minute, 1, 101)
		pass(time.Second)
		rest := s.submit(minute, 20, 100)
		pass(time.Hour)
		far.judgeBy(nil)
		pass(10 * time.Minute)
		expect(t, far, first, rest)
	})
}

func TestAMistypedProvinceBlocksNothingAndIsRelabelled(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far, archive := quickLink(), quickLink()
		far.verdict = answering(errUnroutable, plugins.CCCC, "BCHW")
		typo := settings(dir, sinks{"up": sinkTo(far), "archive": sinkTo(archive)})
		typo.Station.Province = "BCHW"
		s := run(t, typo)
		old := s.submit(minute, 30, 100)
		pass(time.Minute)
		s.reload(settings(dir, typo.Sinks))
		corrected := s.submit(minute, 3, 100)
		pass(time.Hour)
		expect(t, far, corrected)
		for _, want := range []int{30, 0} {
			if resent, err := s.store.Relabel(t.Context(), stored.Selection{}, ""); resent.Queued != want {
				t.Fatal(resent, err)
			}
		}
		pass(time.Second)
		expect(t, far, corrected, old)
		expect(t, archive, old, corrected)
		if got := far.arrivals()[3]; got.Get(plugins.UUID) != archive.arrivals()[0].Get(plugins.UUID) || !s.health.Status().Healthy {
			t.Fatalf("%v; %+v", got.Headers, s.health.Status().Alarms)
		}
	})
}

func TestWhatWasHeldUnderAMistypedStationIsRelabelled(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := quickLink()
		far.verdict = answering(plugins.Never(errors.New("forbidden")), plugins.IIIII, "57449")
		typo := settings(dir, sinks{"up": sinkTo(far)})
		typo.Station.ID = "57449"
		s := run(t, typo)
		old := s.submit(minute, 3, 100)
		pass(time.Second)
		s.reload(settings(dir, typo.Sinks))
		for formerID, want := range map[string]int{"": 0, "57449": 3} {
			if resent, err := s.store.Relabel(t.Context(), stored.Selection{}, formerID); resent.Queued != want {
				t.Fatal(formerID, resent, err)
			}
		}
		pass(time.Second)
		if expect(t, far, old); far.arrivals()[0].Get(plugins.Sender) != "57494" || !s.health.Status().Healthy {
			t.Fatalf("%v; %+v", far.arrivals()[0].Headers, s.health.Status().Alarms)
		}
	})
}

// gate is a sink whose Open can be made to fail or hang, and whose Send can be made to hang.
type gate struct {
	*farSide
	tries         atomic.Int64
	open, sending func() error
}

func (g *gate) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	if g.tries.Add(1); g.open != nil {
		if err := g.open(); err != nil {
			return nil, err
		}
	}
	sink, err := g.farSide.Open(ctx, env)
	return gated{sink, g.sending}, err
}

type gated struct {
	plugins.Sink
	sending func() error
}

func (g gated) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	if g.sending != nil {
		return g.sending()
	}
	return g.Sink.Send(ctx, batch, answer)
}

func TestACallThatNeverReturnsRaisesAnAlarm(t *testing.T) {
	for _, call := range []string{"Open", "Send"} {
		t.Run(call, func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				g, mounted := &gate{farSide: quickLink()}, make(chan struct{})
				hang := map[string]*func() error{"Open": &g.open, "Send": &g.sending}[call]
				*hang = func() error { <-mounted; *hang = nil; return errors.New("stale handle") }
				s := run(t, settings(dir, sinks{"up": sinkTo(g.farSide, func(c *config.Sink) { c.Plugin = g })}))
				sent := s.submit(minute, 1, 100)
				pass(20 * time.Second)
				if status := s.health.Status(); status.Verdict() != health.Critical || !strings.Contains(fmt.Sprint(status.Alarms), "hangs") {
					t.Errorf("%+v", status.Alarms)
				}
				close(mounted)
				pass(time.Minute)
				if expect(t, g.farSide, sent); !s.health.Status().Healthy {
					t.Fatalf("%+v", s.health.Status().Alarms)
				}
			})
		})
	}
}

func TestARefusedLoginIsTriedSeldomAndAtOnceWhenItMayBeMended(t *testing.T) {
	for name, c := range map[string]struct {
		retry       bool
		mend        func(s *station, passwordFile string)
		within      time.Duration
		least, most int64
	}{
		"at the centre":  {false, func(*station, string) {}, 8*time.Minute + time.Second, 200, 350},
		"by a reload":    {false, func(s *station, _ string) { s.reload(s.Config()) }, time.Second, 200, 350},
		"in the file":    {false, func(s *station, path string) { must(s.t, os.WriteFile(path, []byte("new"), 0o600)) }, 3 * time.Second, 200, 350},
		"with retry set": {true, func(*station, string) {}, 11 * time.Second, 8640, 17280},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				var mended atomic.Bool
				g, path := &gate{farSide: quickLink()}, filepath.Join(dir, "password")
				g.open = func() error { return map[bool]error{false: plugins.Later(errors.New("wrong password"))}[mended.Load()] }
				s := run(t, settings(dir, sinks{"up": sinkTo(g.farSide, func(sink *config.Sink) {
					sink.Plugin, sink.RetryIsSet, sink.Files = g, c.retry, []string{path}
				})}))
				sent := s.submit(minute, 1, 100)
				if pass(24 * time.Hour); g.tries.Load() < c.least || g.tries.Load() > c.most {
					t.Errorf("%d tries in a day", g.tries.Load())
				}
				mended.Store(true)
				c.mend(s, path)
				pass(c.within)
				expect(t, g.farSide, sent)
			})
		})
	}
}

// Streams are refused and fall silent by turns, and connections break. Each stream must arrive whole and in order.
func TestEveryStreamKeepsItsOrderThroughAnyTrouble(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				dice, ids := rand.New(rand.NewPCG(seed, 0)), stationIDs(6)
				far := &farSide{endpoints: []string{"a", "b"}, orderly: true, delay: map[int]time.Duration{0: 30 * time.Millisecond, 1: 400 * time.Millisecond}}
				s := run(t, settings(dir, sinks{"up": sinkTo(far, func(c *config.Sink) {
					c.Balance, c.Window = []string{config.Failover, config.RoundRobin}[seed%2], []int{16384, 16}[seed/2%2]
					if seed/4%2 == 1 {
						c.Rate, c.Delay = 20_000, plugins.Duration(2*time.Second)
					}
				})}))
				sent := map[string][]string{}
				for range 150 {
					kind := []string{minute, hourly}[dice.IntN(2)]
					for id, words := range s.submitFrom(kind, 1+dice.IntN(8), ids[dice.IntN(len(ids)):]...) {
						sent[id+"/"+kind] = append(sent[id+"/"+kind], words...)
					}
					busy := &plugins.Refusal{Err: errors.New("full"), Wait: time.Millisecond}
					far.judgeBy(answering([]error{nil, busy, errSilence, plugins.ErrWithdrawn}[dice.IntN(4)], plugins.IIIII, ids[dice.IntN(6)], ids[dice.IntN(6)]))
					far.change(func() { far.down = map[int]bool{dice.IntN(8): true} })
					pass(time.Duration(dice.ExpFloat64() * float64(5*time.Second)))
				}
				far.judgeBy(nil)
				far.returns()
				pass(20 * time.Minute)
				for stream, want := range sent {
					seen := map[string]bool{}
					got := slices.DeleteFunc(far.from(stream), func(word string) (again bool) { again, seen[word] = seen[word], true; return again })
					if !slices.Equal(got, want) {
						t.Fatalf("%s: got %v\nwant %v", stream, got, want)
					}
				}
				if status := s.health.Status(); !status.Healthy || status.Sinks[0].InFlight > 0 {
					t.Fatalf("%+v", status)
				}
			})
		})
	}
}
