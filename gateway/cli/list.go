package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
	"stationgate/gateway/commands"
)

func listCommand() *cobra.Command {
	var (
		chosen          selection
		asJSON, journal bool
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List stored bulletins, or commands",
		Long: `List stored bulletins, oldest first, with where each has gone or why it is held.
It also works while the daemon is stopped.`,
		Example: `  stationgate list --newest 10
  stationgate list --held
  stationgate list --kind 'surface-*' --from yesterday --to yesterday
  stationgate list --owed --sink province --json
  stationgate list --commands`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if chosen.Newest < 0 {
				return fmt.Errorf("--newest: %d is not a number of rows", chosen.Newest)
			}
			if err := chosen.resolve(cmd); err != nil {
				return err
			}
			return readSpool(cmd, func(client *admin.Client) error {
				if journal {
					return listCommands(cmd, client, chosen, asJSON)
				}
				return listBulletins(cmd, client, chosen, asJSON)
			})
		},
	}
	chosen.addFlags(cmd)
	cmd.Flags().IntVarP(&chosen.Newest, "newest", "n", 0, "only the newest `n`, newest first")
	cmd.Flags().BoolVar(&journal, "commands", false, "list commands instead: who asked for what, and what came of it")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON line for each")
	for _, flag := range []string{"kind", "held", "owed"} {
		cmd.MarkFlagsMutuallyExclusive("commands", flag)
	}
	return cmd
}

func listBulletins(cmd *cobra.Command, client *admin.Client, chosen selection, asJSON bool) error {
	// The widths are fixed, so that a year of rows need not be kept in memory.
	const layout = "%-19s  %-16s  %-7s  %7v  %-8s  %s\n"
	out := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
	listed, stop := countProgress("Listed", !isTerminal(os.Stdout))
	err := client.List(cmd.Context(), chosen.Selection, func(line []byte) (err error) {
		if listed.Add(1) == 1 && !asJSON {
			fmt.Fprintf(out, layout, "OBSERVED (UTC)", "KIND", "STATION", "BYTES", "UUID", "STATE")
		}
		if asJSON {
			_, err = out.Write(line)
			return err
		}
		var r admin.Row
		if err = json.Unmarshal(line, &r); err == nil {
			_, err = fmt.Fprintf(out, layout, printable(r.Observed), printable(r.Kind), printable(r.Station), r.Bytes, printable(r.UUID[:min(8, len(r.UUID))]), printable(deliveryState(r)))
		}
		return err
	})
	stop()
	if err := errors.Join(err, out.Flush()); err != nil {
		return err
	}
	say(cmd, "%s.", counted(listed.Load(), "bulletin"))
	return nil
}

func deliveryState(r admin.Row) string {
	var parts []string
	if len(r.Delivered) > 0 {
		parts = append(parts, "delivered to "+strings.Join(r.Delivered, ", "))
	}
	if len(r.Owed) > 0 {
		parts = append(parts, "owed to "+strings.Join(r.Owed, ", "))
	}
	switch {
	case r.HeldBy != "":
		parts = append(parts, "held by "+r.HeldBy+": "+r.Held)
	case r.Held != "":
		parts = append(parts, "held: "+r.Held)
	}
	return cmp.Or(strings.Join(parts, "; "), "stored")
}

func listCommands(cmd *cobra.Command, client *admin.Client, chosen selection, asJSON bool) error {
	entries, err := client.Commands(cmd.Context())
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e commands.Entry) bool {
		return e.Taken.Before(chosen.From) || !chosen.To.IsZero() && e.Taken.After(chosen.To) || chosen.Sink != "" && e.Sink != chosen.Sink
	})
	if chosen.Newest > 0 {
		entries = entries[:min(len(entries), chosen.Newest)]
	} else {
		slices.Reverse(entries)
	}
	if asJSON {
		for _, e := range entries {
			err = errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(e))
		}
	} else if len(entries) > 0 {
		err = printCommands(cmd.OutOrStdout(), entries)
	}
	say(cmd, "%s.", counted(len(entries), "command"))
	return err
}

func printCommands(out io.Writer, entries []commands.Entry) error {
	table := newTable(out)
	fmt.Fprintln(table, "TAKEN (UTC)\tWHO\tVIA\tCOMMAND\tSTATE\tREPLY")
	for _, e := range entries {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", e.Taken.UTC().Format(time.DateTime),
			excerpt(e.Who, 40), cmp.Or(e.Sink, "local"), excerpt(e.Line, 60), e.State, excerpt(e.Reply, 80))
	}
	return table.Flush()
}
