// Package cli is the command line: flags in, text out, and a file for each command. It holds no logic that
// the daemon or the page also needs. It reaches a running daemon only through package admin.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"stationgate/gateway/config"
)

type pluginsKey struct{}

// builtIn returns the table of plugins that Main was given.
func builtIn(cmd *cobra.Command) config.Plugins {
	return cmd.Context().Value(pluginsKey{}).(config.Plugins)
}

// Main runs the command in os.Args, and exits if it fails.
func Main(version string, table config.Plugins) {
	root := rootCommand(version)
	addSetup(root, table.Setup())
	root.SetOut(guarded(os.Stdout))
	root.SetErr(guarded(os.Stderr))
	cmd, err := root.ExecuteContextC(context.WithValue(context.Background(), pluginsKey{}, table))
	if err == nil {
		return
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		exit = &exitError{code: 1, err: err}
		if cmd.Name() == "status" {
			exit.code = exitUnknown
		}
	}
	if _, located := errors.AsType[config.Problems](exit.err); located {
		fmt.Fprintln(root.ErrOrStderr(), printableLines(err.Error()))
	} else if exit.err != nil {
		fmt.Fprintln(root.ErrOrStderr(), "stationgate:", printableLines(err.Error()))
	}
	os.Exit(exit.code)
}

// exitError sets the exit status. Without an err, the command has already said all that there is to say.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }

func rootCommand(version string) *cobra.Command {
	root := &cobra.Command{
		Use:   "stationgate",
		Short: "A gateway that carries a weather station's bulletins to the centre",
		Long: `Stationgate reads bulletins from serial lines and folders, syncs them to disk, and delivers
them to RabbitMQ, Kafka and other sinks, through outages and power cuts.`,
		Example: `  sudo stationgate init           # write a config
  sudo stationgate check --live   # try each port, folder and broker
  sudo stationgate status         # is data coming in, and going out?`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		Version:           version,
	}
	root.PersistentFlags().StringP("config", "c", cmp.Or(os.Getenv("STATIONGATE_CONFIG"), config.DefaultPath), "the config `file`; also $STATIONGATE_CONFIG")
	root.PersistentFlags().String("socket", "", "the daemon's admin socket, if it is not at the `path` that the config gives")
	root.SetFlagErrorFunc(explainFlag)
	cobra.EnableCommandSorting = false

	addGroup(root, "Set up and run:",
		probeCommand(),
		initCommand(),
		checkCommand(),
		runCommand(),
		reloadCommand(),
	)
	addGroup(root, "Look:",
		statusCommand(),
		valuesCommand(),
		reportCommand(),
		listCommand(),
		tailCommand(),
		monitorCommand(),
		diagnoseCommand(),
	)
	addGroup(root, "Act:",
		exportCommand(),
		submitCommand(),
		resendCommand(),
		dropCommand(),
		retireCommand(),
		acknowledgeCommand(),
		commandCommand(),
	)
	addGroup(root, "Tools:",
		inspectCommand(),
		simulateCommand(),
		centreCommand(),
		pluginCommand(),
	)
	root.AddCommand(versionCommand(), manCommand())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

func explainFlag(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
		return fmt.Errorf("%w; %s", err, config.Suggest("--"+unknown.GetSpecifiedName(), names))
	}
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprint(cmd.OutOrStdout(), versionLine(cmd)) },
	}
}

func versionLine(cmd *cobra.Command) string {
	return fmt.Sprintf("stationgate %s (%s, %s/%s)\n", cmd.Root().Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man DIR",
		Short:  "Write the manual pages into a folder",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil { //nolint:gosec // manuals are public
				return err
			}
			return doc.GenManTree(cmd.Root(), &doc.GenManHeader{Section: "1", Source: "Stationgate " + cmd.Root().Version, Manual: "Stationgate"}, args[0])
		},
	}
}
