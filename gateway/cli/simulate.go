package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"stationgate/gateway/simulator"
)

func simulateCommand() *cobra.Command {
	var r simulator.Run
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Play a weather station on a pseudo-terminal and in a folder",
		Long: `Simulate plays a station until it is interrupted. On its port it answers polls, keeps 30 days of
history and takes settings. In its folder it writes the files that station software would.`,
		Example: `  stationgate simulate --port ./aws --dir ./isos
  stationgate simulate --dir ./isos --ago 24h --speed 600
  stationgate simulate --port tcp://127.0.0.1:4001 --dialect addressed --device YTMP,000 --device YROS,000
  stationgate simulate --port ./aws --push --fault bad-checksum,stale,noise
  stationgate simulate --port ./wxt --instrument wxt`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := interruptible(cmd)
			defer stop()
			return r.Serve(ctx, cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&r.Port, "port", "", "`path` of the link to a pseudo-terminal, or tcp://127.0.0.1:PORT")
	flags.StringVar(&r.Dir, "dir", "", "`folder` to write files in")
	flags.StringSliceVar(&r.Kinds, "kind", nil, "`kinds` to write in the folder (default all that the port does not give)")
	flags.StringVar(&r.Station, "station", "57494", "station `id`")
	flags.Uint64Var(&r.Seed, "seed", 0, "another `number` gives other weather")
	flags.Float64Var(&r.Speed, "speed", 1, "simulated `seconds` per real second")
	flags.StringVar(&r.Start, "start", "", "`time` to start at, in UTC, as \"2027-01-01 05:30\" (default now)")
	flags.DurationVar(&r.Ago, "ago", 0, "start this long ago, and slow to real time on reaching the present")
	flags.StringVar(&r.Instrument, "instrument", "", "`instrument` on the port in place of a CMA collector: wxt, nmea or modbus")
	flags.StringVar(&r.Dialect, "dialect", simulator.Plain, "plain, addressed or terminal")
	flags.StringVar(&r.Layout, "layout", "position", "frame layout: position, short, version or datadick")
	flags.StringArrayVar(&r.Devices, "device", nil, "`TYPE,NUMBER` of a device on the port; repeat for more (default YACS,000)")
	flags.BoolVar(&r.Push, "push", false, "send each frame unasked")
	flags.IntVar(&r.Baud, "baud", 0, "send no faster than a line of this `speed` (default unlimited)")
	flags.StringSliceVar(&r.Faults, "fault", nil, "`faults` to show: "+strings.Join(simulator.FaultNames(), ", "))
	return cmd
}
