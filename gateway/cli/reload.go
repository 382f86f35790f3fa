package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
	"stationgate/gateway/health"
)

func reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Apply the config to the running daemon",
		Long: `Have the daemon read its config again, with its password and certificate files, and report the outcome.

Only the inputs and sinks that changed are restarted, and every backlog is kept. A config with
problems changes nothing: they are printed, and the exit status is 1.`,
		Example: `  sudo stationgate check && sudo stationgate reload`,
		Args:    cobra.NoArgs,
		RunE: withDaemon(func(cmd *cobra.Command, client *admin.Client, _ []string) error {
			stop := working("Reloading")
			changes, err := client.Reload(cmd.Context())
			if stop(); err != nil {
				return fmt.Errorf("not reloaded; the daemon goes on as it was:\n%w", err)
			}
			summary := titledLine("Started", changes.Started) + titledLine("Restarted", changes.Restarted) +
				titledLine("Stopped", changes.Stopped) + titledLine("Needs a restart of the daemon", changes.NeedRestart)
			fmt.Fprint(cmd.OutOrStdout(), "Reloaded.\n", cmp.Or(summary, "No input or sink had to restart.\n"))
			if len(changes.Stopped) > 0 {
				return showRemovedSinks(cmd, client)
			}
			return nil
		}),
	}
}

// titledLine lists names after a title, or is empty if there are none.
func titledLine(title string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return title + ": " + strings.Join(names, ", ") + "\n"
}

// showRemovedSinks tells at once of a backlog whose sink has left the config.
func showRemovedSinks(cmd *cobra.Command, client *admin.Client) error {
	report, err := client.Status(cmd.Context())
	for _, alarm := range report.Alarms {
		if alarm.ID == "removed" {
			printAlarms(cmd.OutOrStdout(), []health.Alarm{alarm}, report.Now)
		}
	}
	return err
}
