package cli

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
)

func dropCommand() *cobra.Command {
	var (
		chosen      selection
		yes, dryRun bool
		exported    string
	)
	cmd := &cobra.Command{
		Use:   "drop",
		Short: "Give up on bulletins that are owed or held",
		Long: `Give up on undelivered bulletins: they will not be sent, and may be deleted like delivered ones.
It says what it would drop, and asks first. To keep a copy, export them with the same flags,
and name that file with --exported: nothing is then dropped that the file does not hold.`,
		Example: `  stationgate drop --held
  stationgate drop --sink old-name
  stationgate drop --owed --kind status --to 30d --yes`,
		Args:    cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error { return chosen.require(cmd) },
		RunE: withDaemon(func(cmd *cobra.Command, client *admin.Client, _ []string) error {
			if exported != "" {
				if err := limitToExport(cmd, client, &chosen.Selection, exported); err != nil {
					return err
				}
			}
			drop := func(confirm bool) (map[string]int, error) {
				defer working("Going through the spool")()
				dropped, err := client.Drop(cmd.Context(), chosen.Selection, confirm)
				chosen.Before = dropped.Before // what arrives while the user is being asked is not dropped
				return dropped.ByKind, err
			}
			byKind, err := drop(false)
			if err != nil {
				return err
			}
			if sum(byKind) == 0 {
				say(cmd, "Nothing that is owed or held matches.")
				return nil
			}
			fate := "never be sent"
			if chosen.Sink != "" {
				fate += " to " + chosen.Sink
			}
			say(cmd, "This gives up on %s, which will %s:", counted(sum(byKind), "undelivered bulletin"), fate)
			for _, kind := range slices.Sorted(maps.Keys(byKind)) {
				say(cmd, "  %9s %s", grouped(byKind[kind]), kind)
			}
			if dryRun {
				return nil
			}
			if !yes {
				if answer := newPrompt(cmd).ask("Drop them? [y/N]"); !strings.EqualFold(answer, "y") && !strings.EqualFold(answer, "yes") {
					return errors.New("nothing was dropped; answer y, or give --yes")
				}
			}
			if byKind, err = drop(true); err == nil {
				say(cmd, "Dropped %s.", counted(sum(byKind), "bulletin"))
			}
			return err
		}),
	}
	chosen.addFlags(cmd)
	cmd.Flags().StringVar(&exported, "exported", "", "only what this `file`, which export wrote, holds intact")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say what would be dropped")
	return cmd
}

func sum(byKind map[string]int) (total int) {
	for _, n := range byKind {
		total += n
	}
	return total
}
