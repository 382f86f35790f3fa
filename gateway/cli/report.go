package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
	"stationgate/gateway/figures"
	"stationgate/gateway/network"
	"stationgate/gateway/period"
	"stationgate/gateway/spreadsheet"
	"stationgate/plugins"
)

// reportFlags is what the report command was asked for.
type reportFlags struct {
	query          figures.Query
	zone, deadline string
	by, province   string
	asCSV, asJSON  bool
}

func reportCommand() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report [DAY | MONTH]",
		Short: "Count what came, what is missing, and what was delivered in time",
		Long: `For a day or a month, count each series' expected, live, backfilled and missing slots, list the
missing ranges, and give the share that each sink confirmed within a deadline of the slot's time.
Write "2027-01-31", "2027-01", "yesterday", or nothing for today. Figures are kept for 13 months.
It also works while the daemon is stopped.

On a receiver, give the rates of output, arrival and timeliness of its stations, and say of each
missing slot whether it was never observed, is waiting at the station, or was lost on the way.`,
		Example: `  stationgate report yesterday
  stationgate report 2027-01 --timezone Asia/Shanghai
  stationgate report 2027-01 --sink province --deadline 10m --csv > january.csv
  stationgate report yesterday --province BCWH --by station`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.resolve(cmd, append(args, "today")[0]); err != nil {
				return err
			}
			return f.run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.zone, "timezone", "UTC", "the `zone` of the days: local, Asia/Shanghai or +08:00")
	flags.StringVar(&f.deadline, "deadline", "5m", "a slot is in time if it is confirmed within this `time`, in whole minutes")
	flags.StringSliceVar(&f.query.Sinks, "sink", nil, "for the sinks of these `names`, instead of all that are no fallback")
	addSeriesFlags(cmd, &f.query.Filter)
	flags.StringVar(&f.by, "by", network.ByProvince, "on a receiver, a row for each `province`, kind, station or series")
	flags.StringVar(&f.province, "province", "", "on a receiver, only the stations of this `code`")
	flags.BoolVar(&f.asCSV, "csv", false, "print CSV")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	return cmd
}

// resolve checks the flags, and completes the query for a day or a month.
func (f *reportFlags) resolve(cmd *cobra.Command, when string) error {
	p, err := dayOrMonth(when, f.zone)
	if err != nil {
		return err
	}
	var limit plugins.Duration
	if err := limit.UnmarshalText([]byte(f.deadline)); err != nil {
		return fmt.Errorf("--deadline: %w", err)
	}
	if cmd.Flag("sink").Changed && (len(f.query.Sinks) == 0 || slices.Contains(f.query.Sinks, "")) {
		return errors.New("--sink is empty")
	}
	f.query.From, f.query.To, f.query.Deadline = p.First, p.Last, limit.Std()
	if err := f.query.Validate(); err != nil {
		return err
	}
	if !slices.Contains([]string{network.ByProvince, network.ByKind, network.ByStation, network.BySeries}, f.by) {
		return fmt.Errorf("--by: %q is not province, kind, station or series", f.by)
	}
	if f.query.Filter.Station != "" && !cmd.Flag("by").Changed {
		f.by = network.BySeries
	}
	return nil
}

// run prints a receiver's report on its stations, or else the gateway's own figures.
func (f *reportFlags) run(cmd *cobra.Command) error {
	forNetwork := cmd.Flag("by").Changed || f.province != ""
	var report figures.Report
	var stations *network.Report
	err := readSpool(cmd, func(client *admin.Client) (err error) {
		if len(f.query.Sinks) == 0 {
			stations, err = client.Network(cmd.Context(), network.Query{
				From: f.query.From, To: f.query.To, Deadline: f.query.Deadline, Filter: f.query.Filter, Province: f.province,
				Series: f.by == network.BySeries || f.asJSON && !cmd.Flag("by").Changed,
			})
		}
		if stations == nil && err == nil {
			report, err = client.Figures(cmd.Context(), f.query)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case stations != nil:
		if stations.In(f.query.From.Location()); len(stations.Stations) == 0 {
			say(cmd, "No station matches.")
		}
		return printNetwork(cmd.OutOrStdout(), stations, f.by, f.asCSV, f.asJSON)
	case forNetwork:
		return errors.New("--by and --province are for a receiver's stations, and do not go with --sink")
	}
	if report.In(f.query.From.Location()); len(report.Series) == 0 {
		say(cmd, "No series that matches had a slot in that time.")
	}
	switch {
	case f.asJSON:
		return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
	case f.asCSV:
		return printReportCSV(cmd.OutOrStdout(), report)
	}
	return printReport(cmd.OutOrStdout(), report)
}

func dayOrMonth(text, zoneName string) (period.Period, error) {
	zone, err := period.Zone(zoneName)
	if err != nil {
		return period.Period{}, fmt.Errorf("--%w", err)
	}
	p, err := period.Parse(text, time.Now(), zone)
	if err != nil || p.Last.Sub(p.First) < 22*time.Hour { // a day on which the clocks change is short
		return p, fmt.Errorf(`%q is not a day or a month; write it as "2027-01-31", "2027-01" or "yesterday"`, text)
	}
	return p, nil
}

func percent(d *figures.Delivery) string { return network.Percent(int64(d.InTime), int64(d.Due)) }

// slotLayout returns the layout for the times of a series with this interval, in seconds.
func slotLayout(interval int64) string {
	if interval%60 != 0 {
		return time.DateTime
	}
	return "2006-01-02 15:04"
}

func printPeriod(out io.Writer, from, to time.Time, deadline int64) {
	zone, minute := from.Format("UTC-07:00"), slotLayout(60)
	if from.Location() == time.UTC {
		zone = "UTC"
	} else if end := to.Format("UTC-07:00"); end != zone {
		zone += ", then " + end
	}
	fmt.Fprintf(out, "%s to %s (%s). In time is within %s.\n\n", from.Format(minute), to.Format(minute), zone, exactSeconds(deadline))
}

func printReport(out io.Writer, r figures.Report) error {
	table := newTable(out)
	printPeriod(table, r.From, r.To, r.Deadline)
	fmt.Fprint(table, seriesHeading+"\tEXPECTED\tLIVE\tBACKFILLED\tMISSING")
	for _, sink := range r.Sinks {
		fmt.Fprint(table, "\tIN TIME: ", printable(sink))
	}
	for _, s := range r.Series {
		fmt.Fprintf(table, "\n%s\t%s\t%s\t%s\t%s", seriesCells(s.ID), grouped(s.Expected), grouped(s.Live), grouped(s.Backfilled), grouped(s.Missing))
		for _, sink := range r.Sinks {
			if d := s.To(sink); d == nil || d.Due == 0 {
				fmt.Fprint(table, "\t-")
			} else {
				fmt.Fprintf(table, "\t%s%% of %s", percent(d), grouped(d.Due))
			}
		}
	}
	fmt.Fprintln(table)
	if slices.ContainsFunc(r.Series, func(s figures.Series) bool { return s.Missing > 0 }) {
		fmt.Fprintln(table, "\n"+seriesHeading+"\tMISSING FROM\tTO\tSLOTS")
	}
	for _, s := range r.Series {
		layout := slotLayout(s.Interval)
		for _, gap := range s.Gaps {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", seriesCells(s.ID), gap.From.Format(layout), gap.To.Format(layout), grouped(gap.Slots))
		}
	}
	return table.Flush()
}

func printReportCSV(out io.Writer, r figures.Report) error {
	heading := []string{"from", "to", "station", "kind", "device", "input", "interval_seconds", "expected", "live", "backfilled", "missing", "deadline_seconds"}
	for _, sink := range r.Sinks {
		heading = append(heading, printable(sink+"_delivered"), printable(sink+"_in_time"), printable(sink+"_due"), printable(sink+"_percent"))
	}
	rows := [][]string{append(heading, "missing_ranges")}
	for _, s := range r.Series {
		row := []string{r.From.Format(time.RFC3339), r.To.Format(time.RFC3339), printable(s.Station), printable(s.Kind), printable(s.Device), printable(s.Input)}
		row = append(row, strings.Fields(fmt.Sprint(s.Interval, s.Expected, s.Live, s.Backfilled, s.Missing, r.Deadline))...)
		for _, sink := range r.Sinks {
			cells := make([]string, 4)
			if d := s.To(sink); d != nil {
				copy(cells, strings.Fields(fmt.Sprint(d.Delivered, d.InTime, d.Due)))
				if d.Due > 0 {
					cells[3] = percent(d)
				}
			}
			row = append(row, cells...)
		}
		var ranges []string
		for _, gap := range s.Gaps {
			ranges = append(ranges, gap.From.Format(time.RFC3339)+"/"+gap.To.Format(time.RFC3339))
		}
		rows = append(rows, append(row, strings.Join(ranges, " ")))
	}
	return spreadsheet.Write(out, rows)
}
