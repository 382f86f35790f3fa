package cli

import (
	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
)

func resendCommand() *cobra.Command {
	var (
		chosen selection
		via    string
	)
	cmd := &cobra.Command{
		Use:   "resend",
		Short: "Send stored bulletins again",
		Long: `Queue stored bulletins again, with the UUIDs that they had. They go to every sink that they
match, or only to the one named with --sink or --via. With --held, sound bulletins that were held
are released. Damaged ones need --damaged, and then carry the reason in the header aux.damaged.

With both --sink and --via, the first sink's backlog is handed over to the second. That is how a
sink that was renamed or removed passes on what it is still owed.`,
		Example: `  stationgate resend --kind surface-hourly --from yesterday --to yesterday
  stationgate resend --from 6h --via lake
  stationgate resend --held
  stationgate resend --sink old-name --via new-name`,
		Args:    cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error { return chosen.require(cmd) },
		RunE: withDaemon(func(cmd *cobra.Command, client *admin.Client, _ []string) error {
			stop := working("Queueing")
			resent, err := client.Resend(cmd.Context(), chosen.Selection, via)
			if stop(); err != nil {
				return err
			}
			say(cmd, "Queued %s.", counted(resent.Queued, "bulletin"))
			if resent.Damaged > 0 {
				say(cmd, "Still held: %s. `resend --damaged` sends such ones, marked as damaged.", counted(resent.Damaged, "damaged bulletin"))
			}
			return nil
		}),
	}
	chosen.addFlags(cmd)
	cmd.Flags().StringVar(&via, "via", "", "send through the sink of this `name`, whatever it matches")
	return cmd
}
