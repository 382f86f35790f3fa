package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"stationgate/gateway/config"
	"stationgate/plugins"
)

func probeCommand() *cobra.Command {
	var (
		request config.ProbeRequest
		name    string
	)
	cmd := &cobra.Command{
		Use:   "probe DEVICE",
		Short: "Find a device's speed, framing, format and dialect",
		Long: `Find out what is on a serial port or at tcp://host:port, and print the section of the config that reads it.

It listens first. If the line is silent, it says so and then sends requests that only read, at one speed and
framing after another. A usual device is found within a minute; giving up takes three. Stop the daemon first,
if that has the port.`,
		Example: `  sudo stationgate probe /dev/ttyUSB0
  sudo stationgate probe /dev/ttyUSB0 --baud 19200 --address 17
  stationgate probe tcp://192.168.1.20:4001 --listen-only`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !plugins.IsName(name) {
				return fmt.Errorf("--name: %q is not letters, digits, hyphens and underscores", name)
			}
			if request.Listen < 0 {
				return errors.New("--listen: give a time such as 70s")
			}
			request.Device = absolute(args[0])
			found, err := runProbe(cmd, request)
			if err != nil {
				return err
			}
			found.Name = "input." + name
			_, err = fmt.Fprint(cmd.OutOrStdout(), found)
			return err
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.IntVar(&request.Baud, "baud", 0, "try only this `speed`, which may be an unusual one")
	f.StringArrayVar(&request.Addresses, "address", nil, "also try this `address` or unit; repeat it for each")
	f.DurationVar(&request.Listen, "listen", 0, "wait this `long` for a device that sends by itself")
	f.BoolVar(&request.ListenOnly, "listen-only", false, "never write to the line")
	f.StringVar(&name, "name", "aws", "the input's `name`")
	return cmd
}

// runProbe probes until it is done or Ctrl-C is pressed.
func runProbe(cmd *cobra.Command, request config.ProbeRequest) (*config.Draft, error) {
	ctx, stop := interruptible(cmd)
	defer stop()
	request.Say = func(text string) { say(cmd, "%s", text) }
	found, err := builtIn(cmd).Setup().Probe(ctx, request)
	if ctx.Err() != nil {
		return nil, errors.New("the probe was stopped")
	}
	return found, err
}
