package pull_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
	"stationgate/sinks/pull"
)

func call(ctx context.Context, sink plugins.Sink, method, target, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	sink.(http.Handler).ServeHTTP(w, httptest.NewRequestWithContext(ctx, method, target, strings.NewReader(body)))
	return w
}

func fetch(ctx context.Context, t *testing.T, sink plugins.Sink, query string) (got []plugins.Envelope) {
	if w := call(ctx, sink, "GET", "/fetch?"+query, ""); w.Code == http.StatusOK {
		for line := range bytes.Lines(w.Body.Bytes()) {
			var e plugins.Envelope
			if err := json.Unmarshal(line, &e); err != nil {
				t.Error(err)
			}
			got = append(got, e)
		}
	}
	return got
}

func uuids(batch []plugins.Envelope) (ids []string) {
	for _, e := range batch {
		ids = append(ids, e.Get(plugins.UUID))
	}
	return ids
}

func ack(ctx context.Context, sink plugins.Sink, batch []plugins.Envelope) string {
	body, _ := json.Marshal(uuids(batch))
	return call(ctx, sink, "POST", "/ack", string(body)).Body.String()
}

func open(t *testing.T) plugins.Sink {
	sink, err := pull.NewConfig().Open(t.Context(), plugins.Env{})
	if err != nil {
		t.Fatal(err)
	}
	return sink
}

// reading is a pull sink with a program that reads from it.
type reading struct {
	pull.Config
	t       *testing.T
	stalled atomic.Bool
	mu      sync.Mutex
	stored  []plugins.Envelope
	readers sync.WaitGroup
}

func (r *reading) Open(context.Context, plugins.Env) (plugins.Sink, error) {
	sink, ctx := open(r.t), r.t.Context()
	r.readers.Go(func() {
		for {
			got := fetch(ctx, r.t, sink, "wait=10m")
			if len(got) == 0 || r.stalled.Load() {
				return
			}
			r.mu.Lock()
			r.stored = append(r.stored, got...)
			r.mu.Unlock()
			ack(ctx, sink, got)
		}
	})
	return sink, nil
}

func TestKeepsTheContract(t *testing.T) {
	r := &reading{t: t}
	t.Cleanup(r.readers.Wait)
	plugintest.SinkSuite{
		Config: r,
		ReadBack: func(context.Context) ([]plugins.Envelope, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			return slices.Clone(r.stored), nil
		},
		Stall: func() func() {
			r.stalled.Store(true)
			return func() { r.stalled.Store(false) }
		},
	}.Test(t)
}

func TestOnlyAnAcknowledgementConfirms(t *testing.T) {
	sink, ctx, batch := open(t), t.Context(), plugintest.Envelopes(5)
	var confirmed []int
	if err := sink.Send(ctx, batch, func(i int, _ error) { confirmed = append(confirmed, i) }); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if got := fetch(ctx, t, sink, "max=3"); !slices.Equal(uuids(got), uuids(batch[:3])) || confirmed != nil {
			t.Fatalf("fetched %d, and %v were confirmed", len(got), confirmed)
		}
	}
	if said := ack(ctx, sink, batch[1:3]) + ack(ctx, sink, batch[1:3]); said != "{\"acknowledged\":2}\n{\"acknowledged\":0}\n" {
		t.Errorf("it said %s", said)
	}
	rest := slices.Concat(batch[:1], batch[3:])
	if got := fetch(ctx, t, sink, ""); !slices.Equal(uuids(got), uuids(rest)) || !slices.Equal(confirmed, []int{1, 2}) {
		t.Errorf("fetched %d, and %v were confirmed", len(got), confirmed)
	}
}

func TestFetchWaitsAsLongAsAskedOrUntilTheSinkCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink, start := open(t), time.Now()
		time.AfterFunc(40*time.Second, func() { sink.Close() })
		for _, want := range []struct{ status, seconds int }{{200, 30}, {503, 40}} {
			w := call(t.Context(), sink, "GET", "/fetch?wait=30s", "")
			if w.Code != want.status || time.Since(start) != time.Duration(want.seconds)*time.Second {
				t.Errorf("status %d at %v, want %v", w.Code, time.Since(start), want)
			}
		}
	})
}

func TestBadRequestNamesItsFault(t *testing.T) {
	for _, test := range [][4]string{
		{"GET", "/fetch?max=0", "", "max: "},
		{"GET", "/fetch?wait=30", "", "wait: "},
		{"POST", "/ack", `{"UUID":"1"}`, "JSON array of UUIDs"},
		{"POST", "/ack", `["` + strings.Repeat("x", 5<<20) + `"]`, "too large"},
	} {
		if w := call(t.Context(), open(t), test[0], test[1], test[2]); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), test[3]) {
			t.Errorf("%s: %d %s", test[1], w.Code, w.Body)
		}
	}
}
