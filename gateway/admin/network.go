package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"stationgate/gateway/health"
	"stationgate/gateway/network"
	"stationgate/gateway/spreadsheet"
)

// pageStations is how many stations the page is given, unless it asks for more.
const pageStations = 100

// networkReport gives null unless the gateway is a receiver.
func (s *Server) networkReport(r *http.Request) (any, error) {
	var q network.Query
	if err := json.NewDecoder(r.Body).Decode(&q); err != nil || !s.Config().IsReceiver() {
		return nil, err
	}
	return s.Network.Report(r.Context(), q)
}

// Network returns a receiver's report on its stations, or nil if the gateway is no receiver.
func (c *Client) Network(ctx context.Context, q network.Query) (*network.Report, error) {
	return post[*network.Report](ctx, c, "POST /v1/network", q)
}

func networkQuery(r *http.Request) (q network.Query, err error) {
	q.Search, q.Province, q.Filter.Kind = r.FormValue("search"), r.FormValue("province"), r.FormValue("kind")
	if q.Deadline, err = time.ParseDuration(cmp.Or(r.FormValue("deadline"), "5m")); err != nil {
		return q, err
	}
	q.From, q.To, err = timeRange(r.URL.Query())
	return q, err
}

func (s *Server) sortedNetwork(r *http.Request) (*network.Report, error) {
	q, err := networkQuery(r)
	if err != nil {
		return nil, err
	}
	report, err := s.Network.Report(r.Context(), q)
	if err == nil {
		report.SortStations(r.FormValue("sort"))
	}
	return report, err
}

func (s *Server) networkPage(r *http.Request) (any, error) {
	report, err := s.sortedNetwork(r)
	if err != nil {
		return nil, err
	}
	limit, _ := strconv.Atoi(r.FormValue("limit")) // Without a number, it is the usual one.
	report.Stations = report.Stations[:min(len(report.Stations), max(limit, pageStations))]
	return report, nil
}

func (s *Server) networkCSV(w http.ResponseWriter, r *http.Request) {
	report, err := s.sortedNetwork(r)
	if err != nil {
		refuse(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="stations.csv"`)
	// Without the mark, Excel does not read Chinese names as UTF-8. An error means that the reader has gone.
	_, _ = io.WriteString(w, "\ufeff")
	_ = spreadsheet.Write(w, report.Table(network.ByStation))
}

func (s *Server) stationMaps(r *http.Request) (any, error) {
	q, err := networkQuery(r)
	if err != nil {
		return nil, err
	}
	if q.To.Sub(q.From) > longestDay {
		return nil, errors.New("a map is of one day")
	}
	return s.Network.Maps(r.FormValue("station"), q)
}

// network sends the metrics of a receiver's stations. They are by province, so that their number stays small.
func (m meter) network(n *health.Network) {
	if n == nil {
		return
	}
	for _, p := range n.Provinces {
		province := m.with("province", p.Province)
		well := p.Stations - p.Silent.Count - p.Late.Count - p.InAlarm.Count
		for state, count := range map[string]int{network.Silent: p.Silent.Count, network.Late: p.Late.Count, network.InAlarm: p.InAlarm.Count, network.OK: well} {
			province.with("state", state).put("network_stations", float64(count), "A receiver's stations, by province and state.")
		}
		for version, count := range p.Versions {
			province.with("version", version).put("network_versions", float64(count), "The stations that report each version.")
		}
		province.put("network_arrived_total", float64(p.Arrived), "Bulletins that came from the province, repeats too.")
		province.put("network_arrived_late_total", float64(p.ArrivedLate), "Those that came over 5 minutes after their time.")
	}
}
