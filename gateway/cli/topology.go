package cli

import (
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"

	"stationgate/gateway/centre"
	"stationgate/gateway/stationlist"
)

func topologyCommand() *cobra.Command {
	var (
		dir     string
		given   = centre.DefaultTopology()
		brokers []string
		changes centre.PasswordChanges
	)
	cmd := &cobra.Command{
		Use:   "topology STATIONS.csv",
		Short: "Turn a station list into RabbitMQ definitions, passwords and configs",
		Long: `Write each broker's definitions and script, each user's password, and the configs of stations and receivers.

The folder remembers the flags, so a later run needs only those that change. To retire a station, delete
its row and run this again.`,
		Example: `  stationgate centre topology stations.csv --national amqps://mq.example:5671/BABJ --broker 'amqps://mq.{CCCC}.example:5671'
  stationgate centre topology stations.csv --new-password 57494`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			stations, ignored, err := stationlist.Load(args[0])
			if err != nil {
				return err
			}
			if len(ignored) > 0 {
				say(cmd, "Columns not used: %q", ignored)
			}
			plan, err := centre.Remembered(dir)
			if err != nil {
				return err
			}
			overrideTopology(cmd, &plan, given)
			for _, spec := range brokers {
				plan.SetBroker(spec)
			}
			stop := working("Writing passwords and definitions")
			written, err := plan.Write(dir, stations, changes)
			if stop(); err != nil {
				return err
			}
			for _, note := range written.Notes {
				say(cmd, "%s", note)
			}
			say(cmd, "%s, %s. Copy each of these, with the .sh beside it, to its broker, and run the script there, in this order:",
				counted(len(stations), "station"), counted(written.NewPasswords, "new password"))
			_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(written.Files, "\n"))
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&dir, "out", "network", "`folder` to write to; use the same one each time")
	flags.StringVar(&given.National, "national", given.National, "`URL` of the national broker and its virtual host, as the provinces reach it")
	flags.StringArrayVar(&brokers, "broker", nil, "a provincial broker as its stations reach it, as `[CCCC=]URL`; a URL may hold {CCCC}")
	flags.StringVar(&given.CAFile, "shovel-ca-file", given.CAFile, "`file` on the provincial brokers that an amqps national broker is checked against")
	flags.StringVar(&given.Vhost, "vhost", given.Vhost, "virtual host on each provincial broker")
	flags.StringArrayVar(&given.Queues, "queue", nil,
		"a further national queue, as `NAME=SELECTOR,...`: a kind, type:TYPE, province:CCCC or station:IIIII; NAME= drops it")
	flags.StringSliceVar(&given.Provincial, "provincial", nil, "`provinces` that get a queue, reader, operator and receiver on their own broker, or all")
	flags.BoolVar(&given.ReceiverQueue, "receiver-queue", false, "give a receiver a queue of its own, so that another consumer can read CIMISS")
	flags.BoolVar(&given.Bundles, "bundles", false, "let stations send bundles, which a receiver unpacks for every other consumer")
	flags.BoolVar(&given.Quorum, "quorum", false, "keep bulletins in quorum queues, for brokers that are clusters")
	flags.StringSliceVar(&changes.New, "new-password", nil, "give these `users`, or all gateways, a new login beside the old one")
	flags.StringSliceVar(&changes.EndOld, "end-old-password", nil, "end the old logins of these `users`, or of all gateways")
	nameFlags(cmd, &given.Names)
	return cmd
}

// overrideTopology puts the flags of this run over those that the folder remembers.
func overrideTopology(cmd *cobra.Command, plan *centre.Topology, given centre.Topology) {
	for flag, override := range map[string]func(){
		"national":         func() { plan.National = given.National },
		"shovel-ca-file":   func() { plan.CAFile = given.CAFile },
		"vhost":            func() { plan.Vhost = given.Vhost },
		"queue":            func() { plan.SetQueues(given.Queues) },
		"provincial":       func() { plan.Provincial = given.Provincial },
		"receiver-queue":   func() { plan.ReceiverQueue = given.ReceiverQueue },
		"bundles":          func() { plan.Bundles = given.Bundles },
		"quorum":           func() { plan.Quorum = given.Quorum },
		"centre":           func() { plan.Centre = given.Centre },
		"exchange":         func() { plan.Up = given.Up },
		"command-exchange": func() { plan.Down = given.Down },
	} {
		if cmd.Flags().Changed(flag) {
			override()
		}
	}
	types := map[string]string{}
	maps.Copy(types, plan.Types)
	maps.Copy(types, given.Types)
	maps.DeleteFunc(types, func(_, code string) bool { return code == "" })
	plan.Types = types
}
