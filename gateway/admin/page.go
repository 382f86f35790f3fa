package admin

import (
	"cmp"
	"context"
	"embed"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/gaps"
	"stationgate/gateway/health"
	"stationgate/gateway/stored"
	"stationgate/gateway/supervise"
	"stationgate/plugins"
)

//go:embed page
var pageFiles embed.FS

const (
	listenRetry   = 5 * time.Second
	pageBulletins = 30
	pageBody      = 16 << 10
	pageDump      = 4 << 10
	longestDay    = 25 * time.Hour // when daylight saving ends
)

// The page runs its own script and nothing else, whatever a bulletin holds.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// ServePage serves the page, /metrics and /healthz until ctx ends. An address that cannot be had
// raises an alarm and is tried again: it is no reason to stop collecting.
func (s *Server) ServePage(ctx context.Context, address string) {
	handler, alarms := s.pageHandler(address), s.Health.Of("page")
	supervise.Repeat(ctx, listenRetry, func(ctx context.Context) (bool, error) {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return false, err
		}
		location := "http://" + listener.Addr().String() + "/"
		s.pageURL.Store(location)
		defer s.pageURL.Store("")
		alarms.Clear("listen")
		s.Log.Info("the page is up", "url", location)
		return false, s.serve(ctx, listener, handler)
	}, alarms.Failures("listen", "Free the port, or set another admin.listen and restart. Collection and delivery go on."))
}

func (s *Server) pageHandler(address string) http.Handler {
	files, _ := fs.Sub(pageFiles, "page") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.Handle("GET /api/status", answer(s.status))
	mux.Handle("GET /api/zone", answer(s.zone))
	mux.Handle("GET /api/history", answer(s.history))
	mux.Handle("GET /api/completeness", answer(s.completeness))
	mux.Handle("GET /api/values", answer(s.pageValues))
	mux.Handle("GET /api/bulletins", answer(s.bulletins))
	mux.Handle("GET /api/commands", answer(s.commands))
	mux.Handle("GET /api/network", answer(s.networkPage))
	mux.Handle("GET /api/network/maps", answer(s.stationMaps))
	mux.HandleFunc("GET /api/network.csv", s.networkCSV)
	mux.Handle("GET /metrics", s.metrics())
	mux.HandleFunc("GET /healthz", s.healthz)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", pagePolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)) // TCP has deadlines
		if !s.answersTo(r.Host, address) {
			http.Error(w, "This page does not answer to that host name. Use its IP address, or add the name to admin.hosts.", http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// answersTo keeps a web site from reading the page through a name of its own that it has pointed
// at this machine. An IP address cannot be used in that way.
func (s *Server) answersTo(host, address string) bool {
	name := strings.TrimSuffix((&url.URL{Host: host}).Hostname(), ".")
	if _, err := netip.ParseAddr(name); err == nil {
		return true
	}
	own, _ := os.Hostname() // without one, the other names remain
	known := append([]string{"localhost", own, (&url.URL{Host: address}).Hostname()}, s.Config().Admin.Hosts...)
	return name != "" && slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, name) })
}

// healthz fails when a restart would help. With ?strict it also fails while there is an alarm.
func (s *Server) healthz(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	if err := s.Alive(ctx); err != nil {
		http.Error(w, "stuck: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	verdict := s.Report().Verdict
	if verdict != health.OK && r.URL.Query().Has("strict") {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintln(w, verdict)
}

func (s *Server) history(*http.Request) (any, error) { return s.Health.History(), nil }

func (s *Server) completeness(r *http.Request) (any, error) {
	from, to, err := timeRange(r.URL.Query())
	if err != nil {
		return nil, err
	}
	if to.IsZero() {
		to = time.Now()
	}
	if earliest := to.Add(-longestDay); from.Before(earliest) {
		from = earliest
	}
	all, err := s.Ledger.Maps(from, to)
	inputs := s.Config().Inputs
	return slices.DeleteFunc(all, func(m gaps.Map) bool {
		_, configured := inputs[m.Input]
		return !configured && strings.Trim(m.Slots, string(gaps.Unexpected)) == ""
	}), err
}

// zone returns the station's time zone: that of the first input whose clock is not in UTC, or else the PC's.
// A browser knows zones by their IANA names, so any other is given as its present offset.
func (s *Server) zone(*http.Request) (any, error) {
	zone, inputs := time.Local, s.Config().Inputs
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if own := plugins.InputTraitsOf(inputs[name].Plugin).Zone; own != nil && own != time.UTC {
			zone = own
			break
		}
	}
	if strings.Contains(zone.String(), "/") {
		return zone.String(), nil
	}
	return time.Now().In(zone).Format("-07:00"), nil
}

// shown is a bulletin as the page shows it.
type shown struct {
	Row
	Ticket   string           `json:"ticket"`
	Headers  []plugins.Header `json:"headers"`
	Body     string           `json:"body"`
	Encoding string           `json:"encoding"`       // by which Body was decoded
	Dump     string           `json:"dump,omitempty"` // the bytes, if they are not those of Body
	Cut      bool             `json:"cut"`
}

func (s *Server) bulletins(r *http.Request) (any, error) {
	list, cfg := []shown{}, s.Config()
	err := s.Store.List(r.Context(), stored.Selection{Newest: pageBulletins, Held: r.URL.Query().Has("held")}, func(b stored.Bulletin) error {
		e := &b.Envelope
		body := e.Body[:min(len(e.Body), pageBody)]
		one := shown{Row: rowOf(&b), Ticket: e.Get(plugins.Ticket), Encoding: cmp.Or(s.encodingOf(cfg, e), "utf-8"), Cut: len(body) < len(e.Body)}
		// MQ_SendTime is set at each attempt to send, and is not stored.
		one.Headers = slices.DeleteFunc(slices.Clone(e.Headers), func(h plugins.Header) bool { return h.Name == plugins.MQSendTime.String() })
		if one.Body = config.Decode(one.Encoding, body); one.Body != string(body) {
			one.Dump = hex.Dump(body[:min(len(body), pageDump)])
			one.Cut = len(e.Body) > pageDump
		}
		list = append(list, one)
		return nil
	})
	return list, err
}

// encodingOf returns the encoding of a bulletin's input or, for a result, that of its command's reply.
func (s *Server) encodingOf(cfg *config.Config, e *plugins.Envelope) string {
	if e.Kind == plugins.Result {
		for _, entry := range s.Commands.Recent(0) {
			if entry.UUID == e.Get(plugins.DataID) {
				return entry.Encoding
			}
		}
	}
	return cfg.EncodingOf(e.Input)
}
