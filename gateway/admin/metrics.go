package admin

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"stationgate/gateway/health"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics builds its registry at the first scrape, so that a station without Prometheus pays nothing.
func (s *Server) metrics() http.HandlerFunc {
	handler := sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collector(s.Report), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		registry.MustRegister(valueCollector{s.Values})
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	})
	return func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) }
}

// A collector reads every metric off one Report, so they cannot disagree with status or the page.
type collector func() Report

// Describe sends nothing, which makes the collector an unchecked one: its labels come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	r, m := c(), meter{out: out}
	m.with("station", r.Station, "version", r.Version).put("info", 1, "The station and the program's version.")
	m.put("verdict", map[string]float64{health.OK: 0, health.Warning: 1, health.Critical: 2, health.Unknown: 3}[r.Verdict], "0 is ok, 1 warning, 2 critical and 3 unknown, as the status command exits.")
	for _, a := range r.Alarms {
		m.with("source", a.Source, "id", a.ID).put("alarm", 1, "A standing alarm.")
	}
	for _, in := range r.Inputs {
		m.with("input", in.Name).input(in)
	}
	for _, sink := range r.Sinks {
		m.with("sink", sink.Name).sink(sink, r.Now)
	}
	m.spool(r.Spool)
	m.network(r.Network)
	for _, s := range r.Series {
		series := m.with("input", s.Input, "station", s.Station, "device", s.Device, "kind", s.Kind, "interval", strconv.FormatInt(s.Interval, 10))
		for state, n := range map[string]int{"live": s.Live, "backfilled": s.Backfilled, "missing": s.Missing, "unfillable": s.Unfillable} {
			series.with("state", state).put("series_slots", float64(n), "Slots of the last 31 days, by state.")
		}
		series.time("series_last_timestamp_seconds", s.Last, "The newest slot, by the device's clock.")
	}
}

func (m meter) input(in health.InputStatus) {
	m.flag("input_up", in.Up, "Whether the input is open.")
	m.flag("input_flowing", in.State == health.Up, "Whether new bulletins are seen to come in.")
	m.put("input_accepted_total", float64(in.Accepted), "Bulletins synced to the spool.")
	m.put("input_repeats_total", float64(in.Repeats), "Repeats, which were not sent again.")
	m.put("input_held_total", float64(in.Held), "Bulletins held as they came in.")
	m.time("input_last_timestamp_seconds", in.Last, "When the input last gave a new bulletin.")
	for event, n := range in.Counters {
		m.with("event", event).put("input_events_total", float64(n), "The input's own counters, such as noise_bytes.")
	}
}

func (m meter) sink(s health.SinkStatus, now time.Time) {
	m.flag("sink_up", s.Up, "Whether the sink is connected.")
	m.flag("sink_flowing", s.State == health.Up, "Whether the sink works, and nothing is stuck.")
	m.put("sink_backlog", float64(s.Backlog), "Bulletins that the sink is owed.")
	m.put("sink_in_flight", float64(s.InFlight), "Bulletins sent and not yet confirmed.")
	m.put("sink_delivered_total", float64(s.Delivered), "Bulletins that the far side confirmed.")
	m.put("sink_held_total", float64(s.Held), "Bulletins that the sink refused for good, or that expired.")
	m.put("sink_latency_seconds", s.Latency, "From acceptance to confirmation, for the latest bulletin.")
	m.put("sink_wire_today_bytes", float64(s.Wire.Today), "IP bytes in both directions, since the PC's midnight.")
	m.put("sink_wire_month_bytes", float64(s.Wire.Month), "IP bytes in both directions, since the month began.")
	m.time("sink_last_timestamp_seconds", s.Last, "When the sink last confirmed a bulletin.")
	var waited time.Duration
	if !s.Oldest.IsZero() {
		waited = max(0, now.Sub(s.Oldest))
	}
	m.put("sink_oldest_age_seconds", waited.Seconds(), "How long the oldest owed bulletin has waited.")
	for kind, n := range s.ByKind {
		m.with("kind", kind).put("sink_kind_backlog", float64(n), "The backlog, by kind.")
	}
	for _, e := range s.Endpoints {
		m.with("endpoint", e.Name).flag("sink_endpoint_up", e.Up, "Whether the endpoint is connected.")
	}
	for event, n := range s.Counters {
		m.with("event", event).put("sink_events_total", float64(n), "The sink's own counters.")
	}
}

func (m meter) spool(s health.SpoolStatus) {
	m.put("spool_bulletins", float64(s.Stored), "Stored bulletins, delivered ones too.")
	m.put("spool_held", float64(s.Held), "Bulletins that are held now.")
	m.put("spool_bytes", float64(s.Bytes), "The spool's size on disk.")
	m.put("spool_room_bytes", float64(s.Room), "What an outage could still fill.")
	m.flag("spool_full", s.Full, "Whether the spool is out of room.")
	m.put("spool_dropped_total", float64(s.Dropped), "Undelivered bulletins given up for want of room.")
	m.put("spool_damaged_total", float64(s.Damaged), "Undelivered bulletins that were beyond salvage.")
	if s.DaysLeft > 0 {
		m.put("spool_time_left_seconds", s.DaysLeft*24*60*60, "How long the room lasts at the present intake.")
	}
}

// A meter sends metrics under a set of labels.
type meter struct {
	out           chan<- prometheus.Metric
	names, values []string
}

func (m meter) with(pairs ...string) meter {
	m.names, m.values = slices.Clone(m.names), slices.Clone(m.values)
	for pair := range slices.Chunk(pairs, 2) {
		m.names, m.values = append(m.names, pair[0]), append(m.values, strings.ToValidUTF8(pair[1], "?"))
	}
	return m
}

func (m meter) put(name string, value float64, help string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	m.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("stationgate_"+name, help, m.names, nil), kind, value, m.values...)
}

func (m meter) flag(name string, set bool, help string) {
	m.put(name, map[bool]float64{true: 1}[set], help)
}

func (m meter) time(name string, t time.Time, help string) {
	if !t.IsZero() {
		m.put(name, float64(t.Unix()), help)
	}
}
