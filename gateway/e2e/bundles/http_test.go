package bundles

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"stationgate/gateway/e2e/rig"
)

const bundleType = "application/vnd.stationgate.bundle"

func TestHTTPGetsBundlesBesideThePathForBulletins(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]string{"/obs/{IIIII}/?token=1": "/obs/57494.bundles?token=1", "/a%2Fb": "/a%2Fb.bundles", "": "/bundles"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			var ledger rig.Ledger
			server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
				if reply.Header().Set("Accept-Post", bundleType); r.Method == http.MethodOptions && r.RequestURI == want {
					return
				}
				if r.RequestURI != want || r.Header.Get("Content-Type") != bundleType || r.Header.Get("UUID") != "" {
					t.Errorf("got %s with %v", r.RequestURI, r.Header)
				}
				if body, _ := io.ReadAll(r.Body); len(body) > 20_000 {
					reply.WriteHeader(http.StatusRequestEntityTooLarge)
				} else {
					enter(&ledger, body)
				}
			}))
			t.Cleanup(server.Close)
			d := rig.NewDaemon(t, fmt.Sprintf("[sink.up]\ntype = \"http\"\nurls = [%q]\n", server.URL+path)+bundled)
			splitsForTheLimit(t, d.Start(), &ledger)
		})
	}
}

func TestAServerThatTakesAnyRequestNeitherGetsNorConfirmsABundle(t *testing.T) {
	t.Parallel()
	var reads atomic.Bool
	var questions, stored, unread atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		reading := reads.Load()
		if reading {
			reply.Header().Set("Accept-Post", "text/plain, "+bundleType)
		}
		switch {
		case r.Method == http.MethodOptions:
			questions.Add(1)
		case reading:
			stored.Add(1)
		default:
			unread.Add(1)
		}
	}))
	t.Cleanup(server.Close)
	d := rig.NewDaemon(t, fmt.Sprintf("[sink.up]\ntype = \"http\"\nurls = [%q]\n", server.URL)+bundled).Start()
	// In the second round the reader has been replaced, which only the answer to a bundle can show.
	for round := range int64(2) {
		reads.Store(false)
		asked := questions.Load()
		d.MustRun("submit", d.WriteFile(fmt.Sprint(round, ".txt"), []byte("a note")))
		d.WaitStatus("the alarm", func(s rig.Status) bool { return questions.Load() > asked+1 && s.Alarmed("Accept-Post") })
		if s := d.Status(); unread.Load() != round || s.Sink("up").Backlog != 1 || s.Spool.Held != 0 {
			t.Fatalf("round %d: it was sent %d bundles that it cannot read, and the status is %+v", round, unread.Load(), s)
		}
		reads.Store(true)
		d.WaitStatus("the bundle to be stored", func(s rig.Status) bool { return s.Drained() && stored.Load() == round+1 })
	}
}

func TestSettingsThatCannotWorkWithBundlesAreRefused(t *testing.T) {
	t.Parallel()
	const http = "[sink.up]\ntype = \"http\"\nurls = [\"http://127.0.0.1:1/obs\"]\n"
	amqp, d := rig.AMQPSink("up", "amqp://127.0.0.1:1/")+bundled, rig.NewDaemon(t, "")
	for config, want := range map[string]string{
		http + bundled + `bundle_wait = { Status = "15m" }`:                               "",
		"[sink.up]\ntype = \"pull\"\n" + bundled:                                          "this pull sink cannot send bundles",
		strings.Replace(http, "obs", "{Filename}", 1) + bundled:                           "no other placeholders than {CCCC}",
		amqp + `routing_key = "{IIIII}.{TaskState}"`:                                      "cannot send bundles",
		amqp + `exchange = ""`:                                                            "a named exchange",
		rig.KafkaSink("up", "127.0.0.1:1", "obs") + bundled + `key = "{UUID}"`:            "cannot send bundles",
		http + bundled + `rename_headers = { IIIII = "station" }`:                         "a bundle has no headers to rename",
		http + `bundle_wait = { status = "15m" }`:                                         "only with bundle = true",
		http + bundled + `bundle_wait = { statu = "15m" }`:                                `there is no kind "statu"`,
		http + bundled + `bundle_wait = { status = "25h" }`:                               "over a day",
		http + bundled + `bundle_wait = { result = "1m" }`:                                "never bundled",
		http + bundled + `bundle_wait = "15m"`:                                            "bundle_wait",
		http + bundled + "bundle_wait.status = \"1h\"\n[kind.status]\nlifetime = \"30m\"": "would expire while it waits",
	} {
		d.WriteConfig(config + "\n")
		if r := d.Run("check"); (r.Code == 0) != (want == "") || !strings.Contains(r.Stdout+r.Stderr, want) {
			t.Errorf("%s\ngave %+v, want %q", config, r, want)
		}
	}
}
