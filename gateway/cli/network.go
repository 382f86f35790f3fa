package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"stationgate/gateway/health"
	"stationgate/gateway/network"
	"stationgate/gateway/spreadsheet"
)

// networkHeadline sums up a receiver's stations.
func networkHeadline(n *health.Network) string {
	var all, silent, late, inAlarm int
	for _, p := range n.Provinces {
		all, silent, late, inAlarm = all+p.Stations, silent+p.Silent.Count, late+p.Late.Count, inAlarm+p.InAlarm.Count
	}
	return fmt.Sprintf("receiver of %s (%s silent, %s late, %s in alarm)", counted(all, "station"), grouped(silent), grouped(late), grouped(inAlarm))
}

func printProvinces(row func(cells ...string), n *health.Network) {
	if n == nil || len(n.Provinces) == 0 {
		return
	}
	row()
	row("PROVINCE", "STATIONS", "SILENT", "LATE", "IN ALARM", "VERSIONS")
	for _, p := range n.Provinces {
		var versions []string
		for _, version := range slices.Sorted(maps.Keys(p.Versions)) {
			versions = append(versions, fmt.Sprintf("%s (%s)", version, grouped(p.Versions[version])))
		}
		row(p.Province, grouped(p.Stations), grouped(p.Silent.Count), grouped(p.Late.Count), grouped(p.InAlarm.Count), cmp.Or(excerpt(strings.Join(versions, ", "), 50), "-"))
	}
}

func printNetwork(out io.Writer, r *network.Report, by string, asCSV, asJSON bool) error {
	switch {
	case asJSON:
		return json.NewEncoder(out).Encode(r)
	case asCSV:
		return spreadsheet.Write(out, r.Table(by))
	}
	table := newTable(out)
	printPeriod(table, r.From, r.To, r.Deadline)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = cmp.Or(printable(cells[i]), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	const counts = "EXPECTED,OUTPUT,ARRIVAL,IN TIME,NEVER OBSERVED,WAITING,LOST,UNKNOWN"
	heading := func(names string) { row(strings.Split(names, ",")...) }
	switch by {
	case network.ByProvince:
		heading("PROVINCE,STATIONS," + counts)
		for _, g := range append(r.Provinces, r.Total) {
			row(withCounts(&g.Counts, cmp.Or(g.Province, "all"), grouped(g.Stations))...)
		}
	case network.ByKind:
		heading("PROVINCE,KIND,STATIONS," + counts)
		for _, g := range r.Kinds {
			row(withCounts(&g.Counts, cmp.Or(g.Province, "all"), g.Kind, grouped(g.Stations))...)
		}
	case network.ByStation:
		heading("PROVINCE,STATION,STATE,VERSION," + counts + ",NAME,ALARMS")
		for _, s := range r.Stations {
			row(append(withCounts(&s.Counts, s.Province, s.ID, s.State, s.Version), s.Name, excerpt(s.AlarmText(), 80))...)
		}
	case network.BySeries:
		heading("STATION,KIND,DEVICE,EVERY," + counts)
		for _, s := range r.Series {
			row(withCounts(&s.Counts, s.ID, s.Kind, s.Device, exactSeconds(s.Interval))...)
		}
		if row(); r.Total.Arrived < r.Total.Expected {
			heading("STATION,KIND,DEVICE,MISSING FROM,TO,SLOTS,CAUSE")
		}
		for _, s := range r.Series {
			for _, gap := range s.Missing {
				layout := slotLayout(s.Interval)
				row(s.ID, s.Kind, s.Device, gap.From.Format(layout), gap.To.Format(layout), grouped(gap.Slots), strings.ReplaceAll(gap.Cause, "_", " "))
			}
		}
	}
	return table.Flush()
}

func withCounts(c *network.Counts, cells ...string) []string {
	rate := func(part, whole int64) string {
		if whole == 0 {
			return ""
		}
		return network.Percent(part, whole) + "%"
	}
	return append(cells, grouped(c.Expected), rate(c.Reported-c.NeverObserved, c.Reported), rate(c.Arrived, c.Expected), rate(c.InTime, c.Due),
		grouped(c.NeverObserved), grouped(c.Waiting), grouped(c.Lost), grouped(c.Unknown))
}
