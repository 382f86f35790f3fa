package cli

import (
	"github.com/spf13/cobra"

	"stationgate/gateway/config"
	"stationgate/gateway/daemon"
)

func runCommand() *cobra.Command {
	var prepare bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the gateway",
		Long: `Run the gateway in the foreground, logging to stderr.

SIGTERM or Ctrl-C stops it within 10 seconds. SIGHUP reloads the config.`,
		Example: `  stationgate run --config ./stationgate.toml`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !prepare {
				return daemon.Run(cmd.Context(), cmd.Root().Version, func() (*config.Config, error) { return loadConfig(cmd) })
			}
			cfg, err := loadConfig(cmd)
			if err != nil {
				return err
			}
			return daemon.Prepare(cmd.Context(), cfg)
		},
	}
	cmd.Flags().BoolVar(&prepare, "prepare", false, "only make the spool's folder ready for the service, as its unit does before each start")
	return cmd
}
