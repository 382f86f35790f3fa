package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
	"stationgate/gateway/gaps"
	"stationgate/gateway/health"
	"stationgate/plugins"
)

// The exit statuses of a monitoring check.
const (
	exitWarning  = 1
	exitCritical = 2
	exitUnknown  = 3
)

// What fits on one screen. --json has the rest.
const (
	shownAlarms = 8
	shownSeries = 5
	screenWidth = 100
)

func statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether data is coming in and going out",
		Long: `Show every input and sink, what is waiting and since when, what is missing, how long the disk
will last, and what to do about each alarm.

The exit status suits a monitoring check: 0 ok, 1 warning (an alarm, but data flows), 2 critical
(data does not flow, or the daemon is stopped), 3 unknown (no data has been seen to flow yet, or it
could not be asked).`,
		Example: `  stationgate status
  stationgate status --json | jq '.sinks[] | {name, backlog}'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := askStatus(cmd)
			if errors.Is(err, admin.ErrStopped) || errors.Is(err, admin.ErrFrozen) {
				return reportDown(cmd, err, asJSON)
			} else if err != nil {
				return err
			}
			if asJSON {
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				err = encoder.Encode(report)
			} else {
				printVerdict(report.Verdict, headline(report))
				printStatus(cmd.OutOrStdout(), report)
			}
			if code := map[string]int{health.Warning: exitWarning, health.Critical: exitCritical, health.Unknown: exitUnknown}[report.Verdict]; code != 0 {
				return &exitError{code, err}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print everything, as JSON")
	return cmd
}

func askStatus(cmd *cobra.Command) (admin.Report, error) {
	client, err := dial(cmd)
	if err != nil {
		return admin.Report{}, err
	}
	defer client.Close()
	return client.Status(cmd.Context())
}

const frozenAdvice = "systemd's watchdog restarts a frozen daemon; otherwise restart it yourself. Nothing that was accepted is lost."

func reportDown(cmd *cobra.Command, cause error, asJSON bool) error {
	if asJSON {
		return &exitError{exitCritical, cause}
	}
	printVerdict(health.Critical, cause.Error())
	fmt.Fprintln(cmd.OutOrStdout(), map[bool]string{true: startAdvice, false: frozenAdvice}[errors.Is(cause, admin.ErrStopped)])
	return &exitError{code: exitCritical}
}

func printVerdict(verdict, text string) {
	word := strings.ToUpper(verdict)
	if isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		word = "\x1b[1;" + map[string]string{health.OK: "32", health.Warning: "33", health.Critical: "31", health.Unknown: "36"}[verdict] + "m" + word + "\x1b[0m"
	}
	fmt.Fprintf(os.Stdout, "%s: %s\n", word, printable(text))
}

// headline is the one line that a monitoring system shows.
func headline(r admin.Report) string {
	alarms := "no alarms"
	if len(r.Alarms) > 0 {
		var sources []string
		for _, a := range r.Alarms {
			sources = append(sources, a.Source)
		}
		slices.Sort(sources)
		alarms = fmt.Sprintf("%s (%s)", counted(len(r.Alarms), "alarm"), excerpt(strings.Join(slices.Compact(sources), ", "), 50))
	} else if len(r.Unknown) > 0 {
		alarms = "no data yet through " + excerpt(strings.Join(r.Unknown, ", "), 50)
	}
	who := "station " + r.Station
	if r.Network != nil {
		who = networkHeadline(r.Network)
	}
	return fmt.Sprintf("%s, %s, %s waiting", who, alarms, counted(r.Waiting, "bulletin"))
}

func printStatus(out io.Writer, r admin.Report) {
	printAlarms(out, r.Alarms, r.Now)
	table := newTable(out)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = printable(cells[i])
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	if len(r.Inputs) > 0 {
		row()
		row("INPUT", "TYPE", "STATE", "LAST BULLETIN", "ACCEPTED", "ALSO")
	}
	for _, in := range r.Inputs {
		row(in.Name, in.Type, stateText(in.State), ago(r.Now, in.Last), grouped(in.Accepted), inputNotes(in))
	}
	row()
	row("SINK", "TYPE", "STATE", "LAST CONFIRMED", "DELIVERED", "WIRE TODAY, MONTH", "WAITING")
	for _, sink := range r.Sinks {
		row(sink.Name, cmp.Or(sink.Type, "-"), sinkState(sink), ago(r.Now, sink.Last), grouped(sink.Delivered), traffic(sink.Wire), backlog(sink, r.Now))
	}
	printProvinces(row, r.Network)
	if len(r.Series) > 0 {
		row()
		row("SERIES", "NEWEST (UTC)", "BACKFILLED", "MISSING IN 31 DAYS")
		series := slices.SortedStableFunc(slices.Values(r.Series), func(a, b gaps.Series) int {
			return cmp.Or(b.Missing-a.Missing, b.Unfillable-a.Unfillable)
		})
		for _, s := range series[:min(len(series), shownSeries)] {
			row(seriesName(s, r.Station), s.Last.UTC().Format("2006-01-02 15:04"), grouped(s.Backfilled), missing(s))
		}
		if more := len(series) - shownSeries; more > 0 {
			row(fmt.Sprintf("and %d more, with no more missing than these", more))
		}
	}
	table.Flush()
	fmt.Fprintf(out, "\nSpool    %s\n", spoolSummary(r.Spool))
	fmt.Fprintf(out, "Daemon   %s, up %s", r.Version, roughDuration(r.Now.Sub(r.Started)))
	if r.Page != "" {
		fmt.Fprintf(out, ", page at %s", r.Page)
	}
	fmt.Fprintln(out)
}

func printAlarms(out io.Writer, alarms []health.Alarm, now time.Time) {
	slices.SortStableFunc(alarms, health.OwnFirst)
	for _, a := range alarms[:min(len(alarms), shownAlarms)] {
		fmt.Fprintf(out, "\n! %s, for %s (%s)\n", printable(a.Source), roughDuration(now.Sub(a.Since)), a.Severity)
		printWrapped(out, a.Problem)
		if a.Advice != "" {
			printWrapped(out, "To do: "+a.Advice)
		}
	}
	if more := len(alarms) - shownAlarms; more > 0 {
		fmt.Fprintf(out, "\n! and %d more: see status --json\n", more)
	}
}

func printWrapped(out io.Writer, text string) {
	for paragraph := range strings.Lines(printableLines(text)) {
		line := " "
		for word := range strings.FieldsSeq(paragraph) {
			if len(line)+len(word) >= screenWidth && line != " " {
				fmt.Fprintln(out, line)
				line = " "
			}
			line += " " + word
		}
		fmt.Fprintln(out, line)
	}
}

// stateText makes a state that needs attention stand out.
func stateText(state string) string {
	if state == health.Up || state == health.Starting {
		return state
	}
	return strings.ToUpper(state)
}

func ago(now, t time.Time) string {
	if t.IsZero() {
		return "none yet"
	}
	return roughDuration(now.Sub(t)) + " ago"
}

func inputNotes(in health.InputStatus) string {
	counts := map[string]int64{"repeats": in.Repeats, "held": in.Held}
	maps.Copy(counts, in.Counters)
	var notes []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] > 0 {
			notes = append(notes, strings.ReplaceAll(name, "_", " ")+" "+grouped(counts[name]))
		}
	}
	return cmp.Or(strings.Join(notes, ", "), "-")
}

func sinkState(s health.SinkStatus) string {
	up := len(slices.DeleteFunc(slices.Clone(s.Endpoints), func(e health.EndpointStatus) bool { return !e.Up }))
	switch {
	case s.Removed:
		return "REMOVED"
	case s.State == health.Up && up < len(s.Endpoints):
		return fmt.Sprintf("up %d/%d", up, len(s.Endpoints))
	}
	return stateText(s.State)
}

func traffic(t health.Traffic) string {
	if t == (health.Traffic{}) {
		return "-"
	}
	return fmt.Sprintf("%v, %v", plugins.Size(t.Today), plugins.Size(t.Month))
}

func backlog(s health.SinkStatus, now time.Time) string {
	text := grouped(s.Backlog)
	if s.Backlog > 0 && !s.Oldest.IsZero() {
		text += ", the oldest for " + roughDuration(now.Sub(s.Oldest))
	}
	if s.FallbackFor != "" {
		text += " (fallback for " + s.FallbackFor + ")"
	}
	return text
}

func seriesName(s gaps.Series, ownStation string) string {
	name := strings.TrimSpace(s.Kind + " " + s.Device)
	if s.Station != ownStation {
		name += " of " + s.Station
	}
	return name
}

func missing(s gaps.Series) string {
	if s.Missing+s.Unfillable == 0 {
		return "none"
	}
	text := grouped(s.Missing + s.Unfillable)
	if s.Unfillable > 0 {
		text += fmt.Sprintf(" (%s for good)", grouped(s.Unfillable))
	}
	if len(s.Gaps) > 0 {
		text += fmt.Sprintf(", last %s from %s", grouped(s.Gaps[0].Slots), s.Gaps[0].From.UTC().Format("01-02 15:04"))
	}
	return text
}

func spoolSummary(s health.SpoolStatus) string {
	text := fmt.Sprintf("%s in %s, %s held", counted(s.Stored, "bulletin"), plugins.Size(s.Bytes), grouped(s.Held))
	if s.Dropped > 0 {
		text += fmt.Sprintf(", %s DROPPED for want of room", grouped(s.Dropped))
	}
	if s.Damaged > 0 {
		text += fmt.Sprintf(", %s LOST to damage", grouped(s.Damaged))
	}
	if s.Discarded > 0 {
		text += fmt.Sprintf(", %s damaged ones deleted for room", grouped(s.Discarded))
	}
	text += "\nDisk     "
	switch room := plugins.Size(s.Room); {
	case s.Full:
		return text + "FULL"
	case s.DaysLeft > 3650:
		return text + fmt.Sprintf("%s of room, enough for an outage of over 10 years", room)
	case s.DaysLeft > 0:
		return text + fmt.Sprintf("%s of room, enough for an outage of %s", room, roughDuration(time.Duration(s.DaysLeft*24*float64(time.Hour))))
	default:
		return text + fmt.Sprintf("%s of room; too early to say how long that lasts", room)
	}
}
