//go:build servers

package faults

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"stationgate/gateway/e2e/rig"
)

const quickSink = "exclude = [\"result\"]\nretry = \"200ms\"\ntimeout = \"2s\"\n"

// linkFaults are what any sink's line can suffer. Each waits for the sink to recover, so that the
// next one finds it with bulletins in flight.
func (w *world) linkFaults(sink string, link *rig.Link, ledger *rig.Ledger) (faults []fault) {
	for _, f := range []struct {
		name       string
		conditions rig.Conditions
	}{
		{"answers lost", rig.Conditions{Swallow: rig.Down}},
		{"link silent", rig.Conditions{Swallow: rig.Both}},
		{"link reset", rig.Conditions{Refuse: true}},
	} {
		faults = append(faults, fault{name: sink + " " + f.name, short: 1, full: 15, strike: func() {
			if link.Set(f.conditions); f.conditions.Refuse {
				link.Reset()
			}
			w.suffer(400 * time.Millisecond)
			link.Heal()
			if w.random.IntN(2) == 0 { // else the gateway has to notice by itself
				link.Reset()
			}
			w.recovered(sink, ledger)
		}})
	}
	return faults
}

func (w *world) recovered(sink string, ledger *rig.Ledger) {
	w.t.Helper()
	goal := ledger.Tally().Accepted
	rig.Eventually(w.t, sink+" to catch up", func() bool { return ledger.Tally().Arrived > goal })
}

var _ = register("kafka", func(w *world) part {
	k, ledger := rig.StartKafka(w.t, rig.KafkaOptions{Links: 1}), w.newLedger("kafka")
	k.CreateTopic(w.t, "obs", 6)
	k.Track(w.t, "obs", ledger)
	return part{
		config: rig.KafkaSink("kafka", k.Links[0].Addr, "obs") + quickSink,
		faults: append(w.linkFaults("kafka", k.Links[0], ledger), fault{name: "kafka killed", short: 1, full: 10, strike: func() {
			k.Kill()
			w.suffer(400 * time.Millisecond)
			k.Start(w.t)
			w.recovered("kafka", ledger)
		}}),
	}
})

var _ = register("http", func(w *world) part {
	ledger := w.newLedger("http")
	var failure atomic.Int32 // the status that every third request gets
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		switch status := int(failure.Load()); {
		case err != nil:
			reply.WriteHeader(http.StatusBadRequest)
		case r.URL.Path == "/login": // as a captive portal does, it says yes and stores nothing
		case status != 0 && requests.Add(1)%3 == 0:
			reply.Header().Set("Location", "/login")
			if status == http.StatusTooManyRequests {
				reply.Header().Set("Retry-After", "1")
			}
			reply.WriteHeader(status)
		default:
			ledger.Arrived(r.Header.Get("Idempotency-Key"), body)
		}
	}))
	w.t.Cleanup(server.Close)
	link := rig.NewLink(w.t, server.Listener.Addr().String())
	faults := w.linkFaults("http", link, ledger)
	for _, status := range []int32{http.StatusFound, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusServiceUnavailable} {
		faults = append(faults, fault{name: fmt.Sprint("http status ", status), short: 1, full: 15, strike: func() {
			failure.Store(status)
			w.suffer(400 * time.Millisecond)
			failure.Store(0)
			w.recovered("http", ledger)
		}})
	}
	return part{config: fmt.Sprintf("[sink.http]\ntype = \"http\"\nurls = [\"http://%s/obs\"]\n", link.Addr) + quickSink, faults: faults}
})
