//go:build servers

package faults

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"stationgate/gateway/bundle"
	"stationgate/gateway/e2e/rig"
)

// serveHTTP returns the config of a sink whose requests go to take, which gives the status, and the link to it.
func (w *world) serveHTTP(sink string, take func(r *http.Request, body []byte) int) (config string, link *rig.Link) {
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if reply.Header().Set("Accept-Post", "application/vnd.stationgate.bundle"); r.Method == http.MethodOptions {
			return
		}
		if body, err := io.ReadAll(r.Body); err != nil {
			reply.WriteHeader(http.StatusBadRequest)
		} else {
			reply.WriteHeader(take(r, body))
		}
	}))
	w.t.Cleanup(server.Close)
	link = rig.NewLink(w.t, server.Listener.Addr().String())
	return fmt.Sprintf("\n[sink.%s]\ntype = \"http\"\nurls = [\"http://%s/obs\"]\n", sink, link.Addr) + quickSink, link
}

// Bundles go two ways: through the broker to a receiver, which passes the bulletins on singly, and to a
// server that reads them itself. Each outage leaves a backlog, and so bundles of many.
var _ = register("bundles", func(w *world) part {
	received, vhost := w.newLedger("bundles"), w.vhost.Rabbit.EmptyVhost(w.t)
	vhost.Declare(rig.Exchange+".BUNDLES", rig.Queue, "#", nil)
	link := rig.NewLink(w.t, vhost.Rabbit.Addr)
	onward, _ := w.serveHTTP("onward", func(r *http.Request, body []byte) int {
		received.Arrived(r.Header.Get("UUID"), body)
		return http.StatusNoContent
	})
	receiver := rig.NewDaemon(w.t, rig.NoStation+rig.AMQPInput("stations", vhost.URL())+onward).Start()

	read := w.newLedger("http-bundles")
	var limited atomic.Bool
	var splits atomic.Int64
	httpSink, httpLink := w.serveHTTP("http-bundles", func(_ *http.Request, body []byte) int {
		if limited.Load() && len(body) > 11_000 { // The largest bulletin fits, and two of them do not.
			splits.Add(1)
			return http.StatusRequestEntityTooLarge
		}
		bulletins, err := new(bundle.Reader).Read(body)
		if err != nil {
			w.t.Errorf("a bundle cannot be unpacked: %v", err)
		}
		for _, b := range bulletins {
			read.Arrived(b.UUID.String(), b.Body)
		}
		return http.StatusNoContent
	})

	faults := append(w.linkFaults("bundles", link, received),
		fault{name: "receiver of bundles killed", short: 1, full: 30, strike: func() {
			receiver.Kill()
			w.suffer(400 * time.Millisecond)
			receiver.Start()
			w.recovered("bundles", received)
		}},
		fault{name: "bundles refused as too large", short: 1, full: 20, strike: func() {
			limited.Store(true)
			httpLink.Set(rig.Conditions{Refuse: true})
			httpLink.Reset()
			w.suffer(time.Second)
			httpLink.Heal()
			w.suffer(400 * time.Millisecond)
			w.recovered("http-bundles", read)
			limited.Store(false)
		}})
	return part{
		config: rig.AMQPSink("bundles", vhost.URLVia(link.Addr)) + quickSink + "heartbeat = \"2s\"\nbundle = true\nbundle_wait = { status = \"200ms\" }\n" +
			httpSink + "bundle = true\n",
		faults: faults,
		finish: func() {
			w.t.Logf("%d bundles were refused as too large", splits.Load())
			if held := receiver.Status().Spool.Held; held > 0 || *full && splits.Load() == 0 {
				w.t.Errorf("the receiver holds %d, or no bundle was split", held)
			}
		},
	}
})
