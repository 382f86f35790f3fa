package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
	"stationgate/gateway/gaps"
)

// addSeriesFlags adds the flags that choose series. They take one value each, since a device's name may hold a comma.
func addSeriesFlags(cmd *cobra.Command, filter *gaps.Filter) {
	flags := []struct {
		name  string
		value *string
	}{{"input", &filter.Input}, {"station", &filter.Station}, {"device", &filter.Device}, {"kind", &filter.Kind}}
	for _, flag := range flags {
		cmd.Flags().StringVar(flag.value, flag.name, "", "only series of this `"+flag.name+"`; wildcards work")
	}
	cmd.Flags().SortFlags = false
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, flag := range flags {
			// An unset variable in a script must not widen the choice to everything.
			if cmd.Flag(flag.name).Changed && *flag.value == "" {
				return fmt.Errorf("--%s is empty", flag.name)
			} else if _, err := path.Match(*flag.value, ""); err != nil {
				return fmt.Errorf("--%s: %q is not a valid wildcard", flag.name, *flag.value)
			}
		}
		return nil
	}
}

const seriesHeading = "STATION\tKIND\tDEVICE\tINPUT\tEVERY"

// exactSeconds writes 60 as 1m, and 5400 as 1h30m.
func exactSeconds(n int64) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace((time.Duration(n) * time.Second).String())
}

func seriesCells(id gaps.ID) string {
	return strings.Join([]string{printable(id.Station), printable(id.Kind), printable(cmp.Or(id.Device, "-")), printable(id.Input), exactSeconds(id.Interval)}, "\t")
}

func retireCommand() *cobra.Command {
	var (
		filter gaps.Filter
		yes    bool
	)
	cmd := &cobra.Command{
		Use:   "retire",
		Short: "Stop expecting a series that has ended for good",
		Long: `Say that a series has ended for good, as when a sensor is taken away. Nothing after its newest
bulletin is then missing, and its alarm ends. A new live bulletin brings it back.
Without flags it lists the series. With them it says what it would retire, and asks first.`,
		Example: `  stationgate retire
  stationgate retire --device YTMP,001
  stationgate retire --input aws --kind 'radiation-*' --yes`,
		Args: cobra.NoArgs,
		RunE: withDaemon(func(cmd *cobra.Command, client *admin.Client, _ []string) error {
			all, err := client.Series(cmd.Context())
			if err != nil {
				return err
			}
			if filter == (gaps.Filter{}) {
				if yes {
					return errors.New("say what to retire, with --input, --station, --device or --kind")
				}
				defer say(cmd, "Nothing was retired. Choose with --input, --station, --device or --kind.")
				return printSeries(cmd.OutOrStdout(), all)
			}
			chosen := slices.DeleteFunc(all, func(s gaps.Series) bool { return !filter.Matches(s.ID) })
			if len(chosen) == 0 {
				return errors.New("no series matches; `stationgate retire` lists them")
			}
			if err := printSeries(cmd.OutOrStdout(), chosen); err != nil {
				return err
			}
			if !yes {
				if answer := newPrompt(cmd).ask("Retire them? [y/N]"); !strings.EqualFold(answer, "y") && !strings.EqualFold(answer, "yes") {
					return errors.New("nothing was retired; answer y, or give --yes")
				}
			}
			retired, err := client.Retire(cmd.Context(), filter)
			if err == nil {
				say(cmd, "Retired %s series.", grouped(retired))
			}
			return err
		}),
	}
	addSeriesFlags(cmd, &filter)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func printSeries(out io.Writer, all []gaps.Series) error {
	table := newTable(out)
	fmt.Fprintln(table, seriesHeading+"\tNEWEST (UTC)\tSTATE")
	for _, s := range all {
		state := "nothing overdue"
		switch {
		case s.Retired:
			state = "retired"
		case s.Stopped:
			state = "stopped, " + counted(s.Overdue, "slot") + " overdue"
		case s.Overdue > 0:
			state = counted(s.Overdue, "slot") + " overdue"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", seriesCells(s.ID), s.Last.UTC().Format(time.DateTime), state)
	}
	return table.Flush()
}
