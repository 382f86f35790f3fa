package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/user"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stationgate/gateway/centre"
	"stationgate/gateway/commands"
)

func centreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "centre",
		Short: "Set up, command and audit a network, from its national centre",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(topologyCommand(), sendCommand(), auditCommand())
	return cmd
}

func topologyCommand() *cobra.Command {
	plan := centre.DefaultTopology()
	var dir string
	cmd := &cobra.Command{
		Use:     "topology STATIONS.csv",
		Short:   "Turn a station list into RabbitMQ definitions and passwords",
		Example: "  stationgate centre topology stations.csv --out network --national amqps://mq.example:5671/BABJ",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			stations, ignored, err := centre.LoadStations(args[0])
			if err != nil {
				return err
			}
			if len(ignored) > 0 {
				say(cmd, "Columns not used: %q", ignored)
			}
			stop := working("Writing passwords and definitions")
			written, err := plan.Write(dir, stations)
			stop()
			if err != nil {
				return err
			}
			for _, note := range written.Notes {
				say(cmd, "%s", note)
			}
			say(cmd, "%s, %s. Import these in order, each on its broker, with `rabbitmqctl import_definitions < FILE`:",
				counted(len(stations), "station"), counted(written.NewPasswords, "new password"))
			_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(written.Files, "\n"))
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&dir, "out", "network", "`folder` for the definitions and passwords; use the same one each time")
	flags.StringVar(&plan.National, "national", plan.National, "`URL` of the national broker and its virtual host, as the provinces reach it")
	flags.StringVar(&plan.CAFile, "shovel-ca-file", plan.CAFile, "`file` on the provincial brokers that an amqps national broker is checked against")
	flags.StringVar(&plan.Vhost, "vhost", plan.Vhost, "virtual host on each provincial broker")
	flags.StringArrayVar(&plan.Queues, "queue", nil, "a further national queue, as `NAME=SELECTOR,...`: a kind, type:TYPE, province:CCCC or station:IIIII")
	nameFlags(cmd, &plan.Names)
	return cmd
}

func sendCommand() *cobra.Command {
	var (
		n        network
		order    centre.Command
		stations []string
	)
	cmd := &cobra.Command{
		Use:   "send LINE",
		Short: "Send a command to stations or a province, and print each result",
		Example: "  stationgate centre send --password-file op.password --province BCWH --station 57494 READDATA\n" +
			"  stationgate centre send --password-file op.password --list stations.csv --province BCWH @ping",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			list, err := n.stations()
			if err != nil {
				return err
			}
			if order.To, err = centre.Choose(list, n.province, stations); err != nil {
				return err
			}
			order.Line = strings.Join(args, " ")
			if u, err := user.Current(); err == nil {
				order.Sender = u.Username
			}
			ctx, stop := interruptible(cmd)
			defer stop()
			done := 0
			var printErr error
			err = n.broker.Send(ctx, order, func(o centre.Outcome) {
				if o.State == commands.Done {
					done++
				}
				if n.json {
					printErr = json.NewEncoder(cmd.OutOrStdout()).Encode(o)
				} else {
					printOutcome(cmd.OutOrStdout(), o)
				}
			})
			if err == nil && done < len(order.To) {
				err = fmt.Errorf("done at %d of %d stations", done, len(order.To))
			}
			return errors.Join(err, printErr)
		},
	}
	n.flags(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&stations, "station", nil, "`IIIII` to send to; without it, every listed station of the province")
	flags.StringVar(&order.Input, "input", "", "the input's `name`, at a station with several devices")
	flags.DurationVar(&order.Life, "life", commands.DefaultLife, "how long the command stays valid")
	flags.DurationVar(&order.Wait, "wait", time.Minute, "how long to wait for results")
	return cmd
}

// printOutcome indents a reply's further lines, so that none can pass for another station's.
func printOutcome(w io.Writer, o centre.Outcome) {
	reply := strings.ReplaceAll(printableLines(o.Reply), "\n", "\n\t")
	fmt.Fprintf(w, "%-6s  %-10s  %6.2fs  %s\n", o.Station, printable(o.State), o.Seconds, reply)
}

func auditCommand() *cobra.Command {
	var (
		n      network
		audit  centre.Audit
		expect string
	)
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Watch what arrives, and report completeness and delay by station and kind",
		Example: "  stationgate centre audit --password-file op.password --list stations.csv --for 1h",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if audit.Stations, err = n.stations(); err != nil {
				return err
			}
			if audit.Expected, err = centre.ParseExpectation(expect); err != nil {
				return err
			}
			audit.Province = n.province
			stopProgress := func() {}
			audit.Started = func() {
				say(cmd, "Listening. Ctrl-C ends the audit and prints its report.")
				stopProgress = working("Auditing")
			}
			ctx, stop := interruptible(cmd)
			defer stop()
			report, err := n.broker.Audit(ctx, audit)
			stopProgress()
			switch {
			case report == nil:
				return err
			case n.json:
				return errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(report))
			}
			return errors.Join(err, report.Print(cmd.OutOrStdout()))
		},
	}
	n.flags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&expect, "expect", "surface-minute,surface-hourly", "the `kinds` due from a listed station whose row names none")
	flags.DurationVar(&audit.For, "for", 5*time.Minute, "how long to listen; 0 is until interrupted")
	flags.DurationVar(&audit.Grace, "grace", 30*time.Second, "a slot this close to the end is not yet due")
	return cmd
}

// network is the flags that send and audit share.
type network struct {
	broker         centre.Broker
	list, province string
	json           bool
}

func (n *network) flags(cmd *cobra.Command) {
	flags, b := cmd.Flags(), &n.broker
	flags.StringVar(&b.URL, "url", centre.DefaultTopology().National, "`URL` of the national broker and its virtual host")
	flags.StringVar(&b.Username, "username", centre.Operator, "the broker's user")
	flags.StringVar((*string)(&b.PasswordFile), "password-file", centre.PasswordFile("network", centre.Operator), "`file` that holds the user's password")
	flags.StringVar((*string)(&b.CAFile), "ca-file", "", "`file` of the authorities to trust, instead of the system's")
	flags.StringVar((*string)(&b.CertFile), "cert-file", "", "`file` of a client certificate")
	flags.StringVar((*string)(&b.KeyFile), "key-file", "", "`file` of its key")
	flags.StringVar(&n.list, "list", "", "the station list, a CSV `file`")
	flags.StringVar(&n.province, "province", "", "only this province (`CCCC`)")
	flags.BoolVar(&n.json, "json", false, "print JSON")
	b.Names = centre.DefaultNames()
	nameFlags(cmd, &b.Names)
}

func (n *network) stations() ([]centre.Station, error) {
	if n.list == "" {
		return nil, nil
	}
	stations, _, err := centre.LoadStations(n.list)
	return stations, err
}

func nameFlags(cmd *cobra.Command, names *centre.Names) {
	flags := cmd.Flags()
	flags.StringVar(&names.Centre, "centre", names.Centre, "the national centre's `CCCC`")
	flags.StringVar(&names.Up, "exchange", names.Up, "the exchange for bulletins")
	flags.StringVar(&names.Down, "command-exchange", names.Down, "the exchange for commands")
	flags.StringToStringVar(&names.Types, "type", nil, "a `KIND=TYPE` that the gateways have changed or added")
}
