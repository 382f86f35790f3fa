package admin

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"stationgate/gateway/config"
	"stationgate/gateway/gaps"
	"stationgate/gateway/stored"
	"stationgate/gateway/values"
)

// pageValues takes no filter, so that everyone who can reach the page shares one decoding.
func (s *Server) pageValues(r *http.Request) (any, error) {
	curves, _ := strconv.Atoi(r.FormValue("curves")) // without a number, none
	return s.Values.Newest(values.Query{}, curves)
}

func (s *Server) newestValues(r *http.Request) (any, error) {
	q, err := s.valuesQuery(r.URL.Query())
	if err != nil {
		return nil, err
	}
	return s.Values.Newest(q, 0)
}

func (s *Server) valuesCSV(w http.ResponseWriter, r *http.Request) {
	q, err := s.valuesQuery(r.URL.Query())
	if err != nil {
		refuse(w, err)
		return
	}
	s.stream(w, r, func(sel stored.Selection) error { return s.Values.WriteCSV(r.Context(), w, q, sel.From, sel.To) })
}

// valuesQuery reads what encodeValuesQuery wrote. A misspelt input or kind is an error, not an empty list.
func (s *Server) valuesQuery(query url.Values) (q values.Query, err error) {
	cfg := s.Config()
	q = values.Query{Filter: gaps.Filter{Station: query.Get("station"), Device: query.Get("device")}, Codes: query["code"]}
	if query.Has("kind") {
		if q.Kind, err = config.Pattern(query.Get("kind"), "kind", slices.Sorted(maps.Keys(cfg.Kinds))); err != nil {
			return q, err
		}
	}
	q.Input = query.Get("input")
	inputs := append(slices.Sorted(maps.Keys(cfg.Inputs)), config.SubmitInput)
	if q.Station == "" && !slices.ContainsFunc(inputs, func(name string) bool { return gaps.Filter{Input: q.Input}.Matches(gaps.ID{Input: name}) }) {
		return q, fmt.Errorf("there is no input %q; %s", q.Input, config.Suggest(q.Input, inputs))
	}
	return q, nil
}

func encodeValuesQuery(query url.Values, q values.Query) url.Values {
	for name, text := range map[string]string{"input": q.Input, "station": q.Station, "device": q.Device, "kind": q.Kind} {
		if text != "" {
			query.Set(name, text)
		}
	}
	query["code"] = q.Codes
	return query
}

// Values returns the newest of each chosen value.
func (c *Client) Values(ctx context.Context, q values.Query) (values.Report, error) {
	return call[values.Report](ctx, c, quickAnswer, "GET /v1/values", encodeValuesQuery(url.Values{}, q), nil)
}

// ValuesCSV passes on the lines of a CSV of the chosen values in a range. A zero time leaves that end open.
func (c *Client) ValuesCSV(ctx context.Context, q values.Query, from, to time.Time, visit func(line []byte) error) error {
	return c.eachLine(ctx, "GET /v1/values.csv", encodeValuesQuery(selectionQuery(stored.Selection{From: from, To: to}), q), visit)
}

// valueCollector gives the newest values as metrics.
type valueCollector struct{ *values.Reader }

// Describe sends nothing, which makes the collector an unchecked one.
func (valueCollector) Describe(chan<- *prometheus.Desc) {}

func (c valueCollector) Collect(out chan<- prometheus.Metric) {
	report, _ := c.Newest(values.Query{}, 0) // A spool that cannot be read has its own alarm.
	for _, g := range report.Sources {
		source := meter{out: out}.with("input", g.Input, "station", g.Station, "device", g.Device, "kind", g.Kind)
		for _, v := range g.Values {
			if v.Text != "" {
				continue
			}
			m := source.with("code", v.Code)
			if v.Current() {
				m.with("name", v.Name, "unit", v.Unit).put("value", *v.Number, "The newest reading. It is absent while that is missing, flagged as wrong, or stale.")
			}
			m.put("value_age_seconds", float64(v.Age), "How old the newest reading is.")
			m.flag("value_stale", v.Stale, "Whether a newer reading is overdue.")
		}
	}
}
