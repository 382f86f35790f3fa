package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"stationgate/gateway/config"
	"stationgate/gateway/figures"
	"stationgate/gateway/gaps"
)

func (s *Server) series(*http.Request) (any, error) { return s.Ledger.Series(), nil }

// retire takes a filter rather than IDs, because JSON cannot carry a device's name that is not UTF-8.
func (s *Server) retire(r *http.Request) (any, error) {
	var filter gaps.Filter
	if err := json.NewDecoder(r.Body).Decode(&filter); err != nil {
		return nil, err
	}
	retired := 0
	for _, one := range s.Ledger.Series() {
		if one.Retired || !filter.Matches(one.ID) {
			continue
		}
		if err := s.Ledger.Retire(one.ID); err != nil {
			return nil, err
		}
		retired++
		s.Log.Info("a series was retired", "input", one.Input, "station", one.Station, "device", one.Device, "kind", one.Kind,
			"by", peerName(r.Context().Value(connKey{})))
	}
	return retired, nil
}

func (s *Server) figures(r *http.Request) (any, error) {
	var q figures.Query
	if err := json.NewDecoder(r.Body).Decode(&q); err != nil {
		return nil, err
	}
	routes := s.Writer.Routes()
	cfg := routes.Config
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(cfg.Sinks)), func(name string) bool { return cfg.Sinks[name].FallbackFor != "" })
	chosen := q.Sinks
	if len(chosen) == 0 {
		q.Sinks = names
	}
	report, err := s.Figures.Report(q, routes.Takes)
	if err != nil {
		return nil, err
	}
	for _, sink := range chosen {
		if primary := cfg.Sinks[sink].FallbackFor; primary != "" {
			return nil, fmt.Errorf("sink %s is a fallback, and what it confirms does not count as delivered; choose %s", sink, primary)
		}
		// A sink that has left the config keeps its figures.
		if !slices.Contains(names, sink) && !slices.ContainsFunc(report.Series, func(one figures.Series) bool { return one.To(sink) != nil }) {
			return nil, fmt.Errorf("there is no sink %q, nor figures of one for that time; %s", sink, config.Suggest(sink, names))
		}
	}
	return report, nil
}

// Series sums up every series that the ledger follows.
func (c *Client) Series(ctx context.Context) ([]gaps.Series, error) {
	return call[[]gaps.Series](ctx, c, quickAnswer, "GET /v1/series", nil, nil)
}

// Retire says that the chosen series have ended for good, and returns how many they were.
func (c *Client) Retire(ctx context.Context, filter gaps.Filter) (int, error) {
	return post[int](ctx, c, "POST /v1/retire", filter)
}

// Figures returns a report. A query without sinks is for all that are no fallback.
func (c *Client) Figures(ctx context.Context, q figures.Query) (figures.Report, error) {
	return post[figures.Report](ctx, c, "POST /v1/figures", q)
}
