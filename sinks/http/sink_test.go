package http_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
	httpsink "stationgate/sinks/http"
	"stationgate/sinks/internal/sinktest"
)

const secret = "hunter2"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newConfig(urls ...string) *httpsink.Config {
	c := httpsink.NewConfig()
	for _, u := range urls {
		c.URLs = append(c.URLs, plugins.Secret(u))
	}
	return c
}

func serve(t testing.TB, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func open(t testing.TB, c *httpsink.Config) plugins.Sink {
	t.Helper()
	must(t, c.Validate())
	env, _ := plugintest.NewEnv()
	sink, err := c.Open(t.Context(), env)
	must(t, err)
	t.Cleanup(func() { sink.Close() })
	return sink
}

func deliver(t testing.TB, sink plugins.Sink, batch ...plugins.Envelope) []error {
	t.Helper()
	answers, err := plugintest.Deliver(t.Context(), sinktest.Withdrawing{Sink: sink}, batch)
	must(t, err)
	return answers
}

func verdict(answer error) string {
	switch refusal := plugins.AsRefusal(answer); {
	case answer == nil:
		return "confirmed"
	case refusal == nil:
		return "broken"
	case refusal.Final:
		return "never"
	case refusal.Wait > 0:
		return "busy"
	}
	return "later"
}

func tempFile(t *testing.T, content []byte) plugins.File {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, content, 0o600))
	return plugins.File(path)
}

func TestKeepsTheContract(t *testing.T) {
	var (
		mu     sync.Mutex // held to stall
		stored []plugins.Envelope
	)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		e := plugins.NewEnvelope("", body)
		e.Headers = append(e.Headers, plugins.Header{Name: "aux.note"})
		for i, h := range e.Headers {
			e.Headers[i].Value, _ = url.PathUnescape(r.Header.Get(h.Name))
		}
		mu.Lock()
		defer mu.Unlock()
		stored = append(stored, e)
	})
	plugintest.SinkSuite{
		Config: newConfig(address),
		ReadBack: func(context.Context) ([]plugins.Envelope, error) {
			mu.Lock()
			defer mu.Unlock()
			return slices.Clone(stored), nil
		},
		Stall: func() func() { mu.Lock(); return mu.Unlock },
	}.Test(t)
}

func TestRequestFollowsTheSettings(t *testing.T) {
	requests := make(chan *http.Request, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { requests <- r }))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	c := newConfig(server.URL + "/{kind}/{BBB}/{Filename}?path={filePath}&key=" + secret)
	if _, err := c.Check(t.Context(), plugins.Env{}, true); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown CA gave %v", err)
	}
	c.CAFile = tempFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	c.Method, c.TokenFile = "put", tempFile(t, []byte("\ufefftoken \r\n"))
	c.Headers = map[string]plugins.Secret{"content-type": "text/plain"}

	e := plugintest.Envelope(plugins.Status, []byte("zipped"))
	e.Encoding = "gzip"
	e.Set(plugins.BBB, "..")
	e.Set(plugins.Filename, "../a?b#c")
	e.Set(plugins.FilePath, "x&key=y\r\nEvil: 1")
	must(t, deliver(t, open(t, c), e)[0])
	r := <-requests
	if want := "PUT /status/__/..%2Fa%3Fb%23c?path=x%26key%3Dy%0D%0AEvil%3A%201&key=" + secret; r.Method+" "+r.RequestURI != want {
		t.Errorf("got %s %s", r.Method, r.RequestURI)
	}
	for name, want := range map[string]string{
		"Idempotency-Key": e.Get(plugins.UUID), "Authorization": "Bearer token", "Content-Type": "text/plain",
		"Content-Encoding": "gzip", "filePath": "x&key=y%0D%0AEvil: 1", "Evil": "",
	} {
		if got := r.Header.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestOnlyASuccessConfirms(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.WriteHeader(status)
		fmt.Fprint(w, r.URL)
	})
	for want, statuses := range map[string][]int{
		"confirmed": {200, 201, 202, 204},
		"later":     {304, 400, 404, 409, 500},
		"busy":      {401, 403, 408, 429, 507},
		"never":     {413, 422},
		"broken":    {502, 503, 504},
	} {
		for _, status := range statuses {
			answer := deliver(t, open(t, newConfig(fmt.Sprintf("%s/%d?key=%s", address, status, secret))), plugintest.Envelopes(1)...)[0]
			if verdict(answer) != want || strings.Contains(fmt.Sprint(answer), secret) {
				t.Errorf("%d is %s (%v), want %s", status, verdict(answer), answer, want)
			}
		}
	}
}

func TestRedirectKeepsTheBodyAndTheCredentialsOrFails(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request went to another server") })
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if status, err := strconv.Atoi(r.URL.Query().Get("status")); err == nil {
			w.Header().Set("Location", r.URL.Query().Get("to"))
			w.WriteHeader(status)
		} else if _, password, _ := r.BasicAuth(); r.ContentLength != 500 || password != secret {
			t.Errorf("%s came with %d bytes, and the password %q", r.Method, r.ContentLength, password)
		}
	})
	for _, test := range []struct{ status, to, want string }{
		{"307", "/here", "confirmed"}, {"308", "/here", "confirmed"},
		{"301", "/here", "later"}, {"302", "/here", "later"}, {"303", "/here", "later"},
		{"307", elsewhere + "/" + secret, "later"}, {"308", "#itself", "later"}, {"307", "/%zz" + secret, "broken"},
	} {
		c := newConfig(address + "?" + url.Values{"status": {test.status}, "to": {test.to}}.Encode())
		c.Username, c.Password = "57494", secret
		answer := deliver(t, open(t, c), plugintest.Envelopes(1)...)[0]
		if verdict(answer) != test.want || strings.Contains(fmt.Sprint(answer), secret) {
			t.Errorf("%v: %s (%v)", test, verdict(answer), answer)
		}
	}
}

func TestRetryAfterQuietensEveryKind(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"600": 10 * time.Minute, "Mon, 01 Jan 2001 00:20:00 GMT": 20 * time.Minute, "99999999999999": time.Hour,
	} {
		var requests atomic.Int32
		sink := open(t, newConfig(serve(t, func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.Header().Set("Date", "Mon, 01 Jan 2001 00:00:00 GMT")
			w.Header().Set("Retry-After", value)
			w.WriteHeader(http.StatusServiceUnavailable)
		})))
		first := plugins.AsRefusal(deliver(t, sink, plugintest.Envelopes(3)...)[0])
		other := plugins.AsRefusal(deliver(t, sink, plugintest.Envelope(plugins.Status, nil))[0])
		if first == nil || other == nil || first.Wait != want || other.Wait < want/2 || requests.Load() != 1 {
			t.Errorf("%s: %#v, then %#v, in %d requests", value, first, other, requests.Load())
		}
	}
}

func TestNothingOvertakesARefusedBulletinButOtherStreamsGoOn(t *testing.T) {
	batch := append(plugintest.Envelopes(4), plugintest.Envelope(plugins.Status, nil))
	var refused atomic.Bool
	sink := open(t, newConfig(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("UUID") == batch[1].Get(plugins.UUID) && !refused.Swap(true) {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})))
	var got []string
	for _, answer := range append(deliver(t, sink, batch...), deliver(t, sink, batch[1:4]...)...) {
		got = append(got, verdict(answer))
	}
	if want := "confirmed later later later confirmed confirmed confirmed confirmed"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestSecretsStayOutOfNamesAndErrors(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	c := newConfig(server.URL+"/"+secret, server.URL+"?key="+secret)
	c.Headers = map[string]plugins.Secret{"X-Key": secret}
	hungUp := deliver(t, open(t, c), plugintest.Envelopes(1)...)[0]
	server.Close()
	_, down := c.Check(t.Context(), plugins.Env{}, true)
	if said := fmt.Sprintf("%v %v %v %+v", hungUp, down, c.Traits(), c); hungUp == nil || down == nil || strings.Contains(said, secret) {
		t.Errorf("it said %s", said)
	}
	for _, bad := range []string{
		"ftp://h/" + secret, "http://u:" + secret + "@h/", "http://u:123/" + secret + "@h/", "http://h/{" + secret + "}",
		"http://h:" + secret, "http://{IIIII}.h/" + secret, "http://h{BBB}/" + secret, "h/" + secret,
	} {
		c := newConfig(bad)
		err := c.Validate()
		if said := fmt.Sprint(err, c.Traits()); !strings.HasPrefix(said, "urls: entry 1 ") || strings.Contains(said, secret) {
			t.Errorf("%s: %s", bad, said)
		}
	}
}

func BenchmarkSend(b *testing.B) {
	sink := open(b, newConfig(serve(b, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })))
	batch := plugintest.Envelopes(1000)
	for b.Loop() {
		must(b, errors.Join(deliver(b, sink, batch...)...))
	}
	b.ReportMetric(float64(b.N*len(batch))/b.Elapsed().Seconds(), "bulletins/s")
}

func TestAReplyThatNeverEndsDoesNotHoldBackItsAnswer(t *testing.T) {
	t.Parallel()
	sink := open(t, newConfig(serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})))
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	answers, err := plugintest.Deliver(ctx, sink, []plugins.Envelope{plugintest.Envelope(plugins.Other, []byte("a"))})
	must(t, errors.Join(append(answers, err, ctx.Err())...))
}
