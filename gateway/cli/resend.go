package cli

import (
	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
)

func resendCommand() *cobra.Command {
	var (
		chosen        selection
		via, formerID string
		relabel       bool
	)
	cmd := &cobra.Command{
		Use:   "resend",
		Short: "Send stored bulletins again",
		Long: `Queue stored bulletins again, with the UUIDs that they had. They go to every sink that they
match, or only to the one named with --sink or --via. With --held, sound bulletins that were held
are released. Damaged ones need --damaged, and then carry the reason in the header aux.damaged.

With both --sink and --via, the first sink's backlog is handed over to the second. That is how a
sink that was renamed or removed passes on what it is still owed.

After mending a typo in the province, level or a Type, --relabel sends what is owed or was refused
under the corrected names. If the typo was in station.id, give the old id with --former-id.`,
		Example: `  stationgate resend --kind surface-hourly --from yesterday --to yesterday
  stationgate resend --from 6h --via lake
  stationgate resend --held
  stationgate resend --sink old-name --via new-name
  stationgate resend --relabel`,
		Args: cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if relabel = relabel || formerID != ""; relabel {
				return chosen.resolve(cmd)
			}
			return chosen.require(cmd)
		},
		RunE: withDaemon(func(cmd *cobra.Command, client *admin.Client, _ []string) error {
			stop := working("Queueing")
			resend, argument := client.Resend, via
			if relabel {
				resend, argument = client.Relabel, formerID
			}
			resent, err := resend(cmd.Context(), chosen.Selection, argument)
			if stop(); err != nil {
				return err
			}
			say(cmd, "Queued %s.", counted(resent.Queued, "bulletin"))
			if resent.Damaged > 0 {
				say(cmd, "Still held: %s. `resend --damaged` sends such ones, marked as damaged.", counted(resent.Damaged, "damaged bulletin"))
			}
			if resent.Bundles > 0 {
				say(cmd, "Still held: %s of a later version. Upgrade this receiver, and run this again.", counted(resent.Bundles, "bundle"))
			}
			if resent.Misplaced > 0 {
				say(cmd, "Still held: %s whose station the list has in another province. Mend the list and reload, or give up with `drop --held`.", counted(resent.Misplaced, "bulletin"))
			}
			return nil
		}),
	}
	chosen.addFlags(cmd)
	cmd.Flags().StringVar(&via, "via", "", "send through the sink of this `name`, whatever it matches")
	cmd.Flags().BoolVar(&relabel, "relabel", false, "send what is undelivered under the province, station and Types of today's config")
	cmd.Flags().StringVar(&formerID, "former-id", "", "relabel what was accepted while station.id was this `id`")
	cmd.MarkFlagsMutuallyExclusive("via", "relabel")
	cmd.MarkFlagsMutuallyExclusive("via", "former-id")
	return cmd
}
