package bundles

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestHTTPGetsBundlesBesideThePathForBulletins(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]string{"/obs/{IIIII}/?token=1": "/obs/57494.bundles?token=1", "/a%2Fb": "/a%2Fb.bundles", "": "/bundles"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			var ledger rig.Ledger
			server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
				if r.RequestURI != want || r.Header.Get("Content-Type") != "application/vnd.stationgate.bundle" || r.Header.Get("UUID") != "" {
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
