package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
	"stationgate/gateway/commands"
)

func commandCommand() *cobra.Command {
	var input string
	cmd := &cobra.Command{
		Use:   "command LINE",
		Short: "Send a line to a device, and print its reply",
		Long: `Send a line to a device, or a verb that starts with @ to the gateway, and print the reply.

It takes the same path as a command from the centre: it is journalled, runs at most once, and
unless it only reads, needs an entry in the input's allow list. The exit status is 1 unless the
result is "done".`,
		Example: `  stationgate command READDATA
  stationgate command --input aws @sync-clock
  stationgate command @ping`,
		Args: cobra.MinimumNArgs(1),
		RunE: withDaemon(func(cmd *cobra.Command, client *admin.Client, args []string) error {
			stop := working("Waiting for the reply")
			entry, err := client.Command(cmd.Context(), strings.Join(args, " "), input)
			if stop(); err != nil {
				return err
			}
			if entry.State != commands.Done {
				return fmt.Errorf("%s: %s", entry.State, entry.Reply)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), printableLines(entry.Reply))
			return err
		}),
	}
	cmd.Flags().StringVar(&input, "input", "", "the `name` of the device's input, if several take commands")
	return cmd
}
