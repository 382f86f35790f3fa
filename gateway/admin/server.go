// Package admin is how a running gateway is reached: an HTTP API on a Unix socket, with the client
// that the command line uses, and a read-only page with metrics on a TCP port.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"stationgate/gateway/commands"
	"stationgate/gateway/config"
	"stationgate/gateway/figures"
	"stationgate/gateway/gaps"
	"stationgate/gateway/health"
	"stationgate/gateway/ingest"
	"stationgate/gateway/network"
	"stationgate/gateway/stored"
	"stationgate/gateway/values"
	"stationgate/plugins"
)

// Server answers for one gateway.
type Server struct {
	Config    func() *config.Config
	Health    *health.Health
	Store     *stored.Store
	Writer    *ingest.Writer
	Commands  *commands.Executor
	Ledger    *gaps.Ledger
	Figures   *figures.Figures
	Network   *network.Ledger
	Pulled    func(sink string) http.Handler  // nil while the sink is not open
	Tap       func(input string) *plugins.Tap // nil for an input that does not run
	Values    *values.Reader
	Alive     func(context.Context) error
	Reload    func() (config.Changes, error)
	RecentLog func() string
	Version   string
	Log       *slog.Logger

	pageURL atomic.Value // a string, which is empty while the page is down
}

// ServeSocket answers the API until ctx ends, and closes the listener.
func (s *Server) ServeSocket(ctx context.Context, listener net.Listener) error {
	return s.serve(ctx, listener, s.api())
}

type connKey struct{}

func (s *Server) serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext:       func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		server.Close()
	}
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) api() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /v1/ping", answer(func(*http.Request) (any, error) { return s.Version, nil }))
	mux.Handle("GET /v1/status", answer(s.status))
	mux.Handle("POST /v1/reload", answer(func(*http.Request) (any, error) { return s.Reload() }))
	mux.Handle("POST /v1/acknowledge", answer(func(*http.Request) (any, error) { return s.Health.Acknowledge() }))
	mux.Handle("GET /v1/log", answer(func(*http.Request) (any, error) { return s.RecentLog(), nil }))
	mux.Handle("GET /v1/list", s.lines(appendRow, false))
	mux.Handle("GET /v1/export", s.lines(appendEnvelope, true))
	mux.HandleFunc("GET /v1/follow", s.follow)
	mux.HandleFunc("GET /v1/monitor", s.monitor)
	mux.Handle("POST /v1/resend", answer(s.resend))
	mux.Handle("POST /v1/drop", answer(s.drop))
	mux.Handle("GET /v1/has-read", answer(func(*http.Request) (any, error) { return s.Writer.HasRead(), nil }))
	mux.Handle("GET /v1/series", answer(s.series))
	mux.Handle("GET /v1/values", answer(s.newestValues))
	mux.HandleFunc("GET /v1/values.csv", s.valuesCSV)
	mux.Handle("POST /v1/retire", answer(s.retire))
	mux.Handle("POST /v1/figures", answer(s.figures))
	mux.Handle("POST /v1/network", answer(s.networkReport))
	mux.Handle("POST /v1/submit", answer(s.submit))
	mux.Handle("POST /v1/import", answer(s.importLines))
	mux.Handle("GET /v1/commands", answer(s.commands))
	mux.Handle("POST /v1/commands", answer(s.command))
	mux.HandleFunc("/v1/pull/{sink}/", s.pull)
	mux.Handle("GET /v1/runtime", answer(runtimeCounts))
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	mux.Handle("GET /metrics", s.metrics())
	return mux
}

// An answer is a handler that gives JSON, or an error in plain words.
type answer func(*http.Request) (any, error)

func (a answer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	result, err := a(r)
	var text []byte
	if err == nil {
		text, err = json.Marshal(result)
	}
	if err != nil {
		refuse(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(text, '\n')) // the caller has gone
}

func refuse(w http.ResponseWriter, err error) {
	http.Error(w, err.Error(), http.StatusUnprocessableEntity)
}

func (s *Server) status(*http.Request) (any, error) { return s.Report(), nil }

func (s *Server) commands(r *http.Request) (any, error) {
	newest, _ := strconv.Atoi(r.FormValue("newest")) // without a number, all
	return s.Commands.Recent(newest), nil
}

func (s *Server) command(r *http.Request) (any, error) {
	// One byte too many lets the executor refuse it, and keep a record of that.
	line, err := io.ReadAll(io.LimitReader(r.Body, plugins.MaxCommand+1))
	if err != nil {
		return nil, err
	}
	query, who := r.URL.Query(), peerName(r.Context().Value(connKey{}))
	if caller := query.Get("sudo"); caller != "" {
		who += " (sudo by " + caller + ")"
	}
	return s.Commands.Do(r.Context(), string(line), query.Get("input"), who)
}

func (s *Server) pull(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("sink")
	if sink, ok := s.Config().Sinks[name]; !ok || !plugins.TraitsOf(sink.Plugin).Pulled {
		http.Error(w, fmt.Sprintf(`the config has no [sink.%s] with type = "pull"`, name), http.StatusNotFound)
		return
	}
	handler := s.Pulled(name)
	if handler == nil {
		w.Header().Set("Retry-After", "1")
		http.Error(w, fmt.Sprintf("sink %s is not open yet: try again", name), http.StatusServiceUnavailable)
		return
	}
	http.StripPrefix("/v1/pull/"+name, handler).ServeHTTP(w, r)
}

func runtimeCounts(*http.Request) (any, error) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, err := os.ReadDir("/proc/self/fd")
	return map[string]any{
		"pid": os.Getpid(), "goroutines": runtime.NumGoroutine(), "descriptors": len(descriptors), "heap_bytes": memory.HeapAlloc,
	}, err
}
