package spool

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.nofailfile": "true"} {
		_ = flag.Set(name, value) // the command line can still override them
	}
	os.Exit(m.Run())
}

// model is what a spool should hold, kept in the plainest way.
type model struct {
	spool *Spool
	root  string
	opens int
	next  int
	owed  map[Queue][][]byte
	state map[string][]byte
}

var modelQueues = []Queue{{"a", "x"}, {"a", "y"}, {"b", "x"}, {"b", "y"}, {Held, "x"}, {Held, "y"}}

func (m *model) open(t *rapid.T, dir string) {
	var err error
	m.spool, err = Open(dir, Limits{Keep: time.Hour, Quota: 64 << 20})
	must(t, err)
}

func (m *model) append(t *rapid.T) {
	batch := Batch{State: map[string][]byte{}}
	for range rapid.IntRange(0, 12).Draw(t, "records") {
		m.next++
		r := record(m.next, rapid.SampledFrom([]int{8, 500, 9700, 40000, largeBytes}).Draw(t, "size"))
		r.Kind = rapid.SampledFrom([]string{"x", "y"}).Draw(t, "kind")
		r.Sinks = rapid.SampledFrom([][]string{{"a"}, {"b"}, {"a", "b"}, {"a", "b"}, {Held}}).Draw(t, "sinks")
		for _, sink := range r.Sinks {
			m.owed[Queue{sink, r.Kind}] = append(m.owed[Queue{sink, r.Kind}], r.Data)
		}
		batch.Records = append(batch.Records, r)
		if m.next%5 == 0 {
			batch.Records = append(batch.Records, r) // a repeat
		}
	}
	key := fmt.Sprint(rapid.IntRange(0, 3).Draw(t, "key"))
	if batch.State[key], m.state[key] = []byte{byte(m.next)}, []byte{byte(m.next)}; rapid.Bool().Draw(t, "delete") {
		batch.State[key] = nil
		delete(m.state, key)
	}
	must(t, m.spool.Append(batch))
}

func (m *model) settle(t *rapid.T) {
	q := rapid.SampledFrom(modelQueues).Draw(t, "queue")
	items := owed(t, m.spool, q)
	from := rapid.IntRange(0, len(items)).Draw(t, "from") * rapid.IntRange(0, 1).Draw(t, "out of order")
	to := len(items) - rapid.IntRange(0, len(items)-from).Draw(t, "spared")
	m.spool.Settle(q.Sink, items[from:to], Outcome(rapid.Bool().Draw(t, "delivered")))
	m.owed[q] = slices.DeleteFunc(m.owed[q], func(data []byte) bool {
		return slices.ContainsFunc(items[from:to], func(it Item) bool { return bytes.Equal(it.Data, data) })
	})
}

func (m *model) check(t *rapid.T) {
	backlog, walked := m.spool.Backlog(), map[Queue]int{}
	must(t, m.spool.Walk(anyTime, func(it Item, standing Standing) error {
		for _, sink := range standing.Owed {
			walked[Queue{sink, it.Record().Kind}]++
		}
		return nil
	}))
	for _, q := range modelQueues {
		var got [][]byte
		for _, it := range owed(t, m.spool, q) {
			got = append(got, it.Data)
		}
		want := slices.Clone(m.owed[q])
		if q.Sink == Held { // eviction moves held records to the end
			slices.SortFunc(got, bytes.Compare)
		}
		if !slices.EqualFunc(got, want, bytes.Equal) || backlog[q] != int64(len(want)) || walked[q] != len(want) {
			t.Fatalf("%v: read %d, counted %d, walked %d; want %d, in order", q, len(got), backlog[q], walked[q], len(want))
		}
	}
	state := map[string][]byte{}
	must(t, m.spool.Scan("", func(key string, value []byte) error {
		state[key] = value
		return nil
	}))
	if u := m.spool.Usage(); !maps.EqualFunc(state, m.state, bytes.Equal) || u.Lost+u.Dropped > 0 || len(m.spool.Damaged()) > 0 {
		t.Fatalf("state %v, want %v; %+v; damaged %v", state, m.state, u, m.spool.Damaged())
	}
}

func TestTheSpoolAgreesWithItsModel(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		m := &model{root: t.TempDir(), owed: map[Queue][][]byte{}, state: map[string][]byte{}}
		m.open(rt, m.root+"/0")
		defer func() { _ = m.spool.Close() }()
		writing := func(do func(*writer)) {
			defer m.spool.writer.unlock()
			do(m.spool.writer.lock())
		}
		rt.Repeat(map[string]func(*rapid.T){
			"":       m.check,
			"append": m.append,
			"settle": m.settle,
			"drain":  m.settle,
			"roll":   func(*rapid.T) { writing((*writer).finish) },
			"evict": func(*rapid.T) {
				writing(func(w *writer) {
					for _, s := range w.choose(w.isDelivered) {
						w.retire(s, nil)
					}
				})
			},
			"reopen": func(t *rapid.T) {
				must(t, m.spool.Close())
				m.open(t, m.spool.folder.dir)
			},
			"kill": func(t *rapid.T) {
				must(t, m.spool.Sync())
				m.opens++
				dir := crashCopy(t, m.spool, fmt.Sprint(m.root, "/", m.opens))
				must(t, m.spool.Close())
				m.open(t, dir)
			},
		})
	})
}

func TestSpansAgreeWithASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s spans
		var set [64]bool
		for range 50 {
			r := span{rapid.Uint64Range(0, 63).Draw(t, "lo"), rapid.Uint64Range(0, 63).Draw(t, "hi")}
			add := rapid.Bool().Draw(t, "add")
			if add {
				s.add(r)
			} else {
				s.remove(r)
			}
			for n := r.lo; n < r.hi; n++ {
				set[n] = add
			}
			runs := 0
			for n, want := range set {
				if want && (n == 0 || !set[n-1]) {
					runs++
				}
				if s.has(uint64(n)) != want || s.within(spans{{10, 20}}).has(uint64(n)) != (want && n >= 10 && n < 20) {
					t.Fatalf("%v: wrong about %d", s, n)
				}
			}
			if len(s) != runs {
				t.Fatalf("%v is not %d runs", s, runs)
			}
		}
	})
}
