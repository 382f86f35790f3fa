package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
	"stationgate/gateway/values"
)

func valuesCommand() *cobra.Command {
	var (
		q      values.Query
		times  selection
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "values",
		Short: "Show what the instruments measure",
		Long: `Show the newest of each value, with its unit and age. With --from or --to, write every value of
that range as CSV. It also works while the daemon is stopped.`,
		Example: `  stationgate values
  stationgate values --input aws --code 'AF*'
  stationgate values --kind status
  stationgate values --from yesterday --to yesterday > yesterday.csv`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := times.resolveTimes(cmd); err != nil {
				return err
			}
			return readSpool(cmd, func(client *admin.Client) error {
				if times.from != "" || times.to != "" {
					return writeValuesCSV(cmd, client, q, times)
				}
				return showValues(cmd, client, q, asJSON)
			})
		},
	}
	flags := cmd.Flags()
	times.addTimeFlags(cmd)
	flags.StringVar(&q.Input, "input", "", "from the input of this `name`; wildcards work here and below")
	flags.StringVar(&q.Station, "station", "", "of the station with this `id`, even if another gateway sent them")
	flags.StringVar(&q.Device, "device", "", "from this `device`")
	flags.StringVar(&q.Kind, "kind", "", "in bulletins of this `kind`; without it, all but status")
	flags.StringArrayVar(&q.Codes, "code", nil, "with this `code`; repeat it for more")
	flags.BoolVar(&asJSON, "json", false, "print the newest as JSON")
	cmd.MarkFlagsMutuallyExclusive("json", "from")
	cmd.MarkFlagsMutuallyExclusive("json", "to")
	return cmd
}

func writeValuesCSV(cmd *cobra.Command, client *admin.Client, q values.Query, times selection) error {
	out, rows := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10), -1 // The first line is the heading.
	err := client.ValuesCSV(cmd.Context(), q, times.From, times.To, func(line []byte) error {
		rows++
		_, err := out.Write(line)
		return err
	})
	if err := errors.Join(err, out.Flush()); err != nil {
		return err
	}
	say(cmd, "%s.", counted(rows, "row"))
	return nil
}

func showValues(cmd *cobra.Command, client *admin.Client, q values.Query, asJSON bool) error {
	report, err := client.Values(cmd.Context(), q)
	if err != nil {
		return err
	}
	if asJSON {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
	}
	if err := printValues(cmd.OutOrStdout(), report); err != nil {
		return err
	}
	isRaw := func(v values.Latest) bool { return v.Raw }
	if slices.ContainsFunc(report.Sources, func(g values.Group) bool { return slices.ContainsFunc(g.Values, isRaw) }) {
		say(cmd, "A raw number is as the instrument wrote it. An [element.CODE] section in the config gives it a scale and a unit.")
	}
	switch {
	case report.Crowded:
		say(cmd, "There are too many stations to show. Choose one with --station.")
	case len(report.Sources) == 0 && !q.IsZero():
		say(cmd, "No value fits those flags. Without them, `stationgate values` shows the inputs, devices and codes of this gateway.")
	case len(report.Sources) == 0:
		say(cmd, "No values were found. They are read from BG, DATADICK, DMGD, TOA5, WXT, NMEA and Modbus bulletins that are not\n"+
			"damaged, and from the named groups of a pattern. For what another gateway sent, give --station.")
	case report.Partial:
		say(cmd, "There is too much to read at once, so some values may be left out. Choose fewer, or give --from.")
	}
	return nil
}

func printValues(out io.Writer, report values.Report) error {
	table := newTable(out)
	for i, g := range report.Sources {
		if i > 0 {
			fmt.Fprintln(table)
		}
		fmt.Fprintln(table, printable(joinPresent("input "+g.Input, "station "+g.Station, g.Device, g.Kind)))
		for _, v := range g.Values {
			shown, notes := cmp.Or(excerpt(v.Text, 30), "-"), []string{roughDuration(time.Duration(v.Age)*time.Second) + " ago"}
			if v.Number != nil {
				shown = strings.TrimSpace(values.Format(*v.Number) + " " + excerpt(v.Unit, 20))
			}
			if v.Stale {
				notes = append(notes, "STALE")
			}
			if v.Quality != "good" {
				notes = append(notes, printable(v.Quality))
			}
			if v.Raw {
				notes = append(notes, "raw")
			}
			fmt.Fprintf(table, "  %s\t%s\t%s\t%s\n", excerpt(v.Code, 40), excerpt(v.Name, 50), shown, joinPresent(notes...))
		}
	}
	return table.Flush()
}

// joinPresent lists the texts that are not empty.
func joinPresent(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(s string) bool { return s == "" }), ", ")
}
