package cli

import (
	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
)

func acknowledgeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "acknowledge",
		Short: "End the alarms for bulletins that were lost",
		Long: `An alarm for lost or deleted bulletins stands until someone has seen it. This prints each
such alarm and ends it. A further loss raises it again. Other alarms end when their cause does.`,
		Example: `  stationgate acknowledge`,
		Args:    cobra.NoArgs,
		RunE: withDaemon(func(cmd *cobra.Command, client *admin.Client, _ []string) error {
			alarms, err := client.AcknowledgeLosses(cmd.Context())
			for _, a := range alarms {
				say(cmd, "Acknowledged for %s: %s.", printable(a.Source), printable(a.Problem))
			}
			if err == nil && len(alarms) == 0 {
				say(cmd, "There is no loss to acknowledge.")
			}
			return err
		}),
	}
}
