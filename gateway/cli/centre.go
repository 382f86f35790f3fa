package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os/user"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stationgate/gateway/centre"
	"stationgate/gateway/commands"
	"stationgate/gateway/stationlist"
	"stationgate/plugins"
)

func centreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "centre",
		Short: "Set up, command and audit a network, from its national centre",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(topologyCommand(), sendCommand(), resultsCommand(), auditCommand())
	return cmd
}

func sendCommand() *cobra.Command {
	var (
		n        centreFlags
		order    centre.Command
		stations []string
		all      bool
	)
	cmd := &cobra.Command{
		Use:   "send LINE",
		Short: "Send a command to stations, a province or the whole network, and print each result",
		Example: "  stationgate centre send --province BCWH --station 57494 READDATA\n" +
			"  stationgate centre send --list stations.csv --all @ping",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if order.To, err = n.prepare(); err != nil {
				return err
			}
			if all && (n.list == "" || n.province != "" || len(stations) > 0) {
				return errors.New("--all is every station of --list: give the list, and no --province or --station")
			}
			if !all {
				if order.To, err = centre.Choose(order.To, n.province, stations); err != nil {
					return err
				}
			}
			order.Line = strings.Join(args, " ")
			if u, err := user.Current(); err == nil {
				order.Sender = u.Username
			}
			ctx, stop := interruptible(cmd)
			defer stop()
			out := outcomePrinter{cmd: cmd, json: n.json}
			err = n.broker.Send(ctx, order, out.print)
			if out.late != "" {
				say(cmd, "To see the results that come later, with the same --url and login: stationgate centre results %s", out.late)
			}
			return out.finish(err)
		},
	}
	n.flags(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&stations, "station", nil, "`IIIII` to send to; without it, every listed station of the province")
	flags.BoolVar(&all, "all", false, "send to every station of the list")
	flags.StringVar(&order.Input, "input", "", "the input's `name`, at a station with several devices")
	flags.DurationVar(&order.Life, "life", commands.DefaultLife, "how long the command stays valid")
	flags.DurationVar(&order.Wait, "wait", time.Minute, "how long to wait for results")
	return cmd
}

func resultsCommand() *cobra.Command {
	var (
		n    centreFlags
		wait time.Duration
	)
	cmd := &cobra.Command{
		Use:     "results ID",
		Short:   "Print the results that came after a send had stopped waiting",
		Example: "  stationgate centre results k4f2m7xq3bw6hd5t --wait 10m",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			list, err := n.prepare()
			if err != nil {
				return err
			}
			ctx, stop := interruptible(cmd)
			defer stop()
			out := outcomePrinter{cmd: cmd, json: n.json}
			if err = n.broker.LateResults(ctx, args[0], list, wait, out.print); err == nil && out.all == 0 {
				err = errors.New("no further result has come yet")
			}
			return out.finish(err)
		},
	}
	n.flags(cmd)
	cmd.Flags().DurationVar(&wait, "wait", 0, "how long to wait for more")
	return cmd
}

// outcomePrinter prints what became of a command at each station, and counts.
type outcomePrinter struct {
	cmd       *cobra.Command
	json      bool
	all, done int
	late      string // the id under which further results are kept
	err       error
}

func (p *outcomePrinter) print(o centre.Outcome) {
	if p.all++; o.State == commands.Done {
		p.done++
	}
	p.late = cmp.Or(o.Late, p.late)
	if p.json {
		p.err = json.NewEncoder(p.cmd.OutOrStdout()).Encode(o)
		return
	}
	took := "late"
	if o.Seconds > 0 {
		took = fmt.Sprintf("%.2fs", o.Seconds)
	}
	// A reply's further lines are indented, so that none can pass for another station's.
	reply := strings.ReplaceAll(printableLines(o.Reply), "\n", "\n\t")
	_, p.err = fmt.Fprintf(p.cmd.OutOrStdout(), "%-6s  %-10s  %7s  %s\n", o.Station, printable(o.State), took, reply)
}

// finish returns the command's error, which it is unless every outcome was done.
func (p *outcomePrinter) finish(err error) error {
	if err == nil && p.done < p.all {
		err = fmt.Errorf("done at %d of %d stations", p.done, p.all)
	}
	return errors.Join(err, p.err)
}

func auditCommand() *cobra.Command {
	var (
		n      centreFlags
		audit  centre.Audit
		expect string
	)
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Watch what arrives, and report completeness and delay by station and kind",
		Example: "  stationgate centre audit --password-file op.password --list stations.csv --for 1h",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if audit.Stations, err = n.prepare(); err != nil {
				return err
			}
			if audit.Expected, err = stationlist.ParseExpectation(expect); err != nil {
				return err
			}
			audit.Province = n.province
			stopProgress := func() {}
			audit.Started = func() {
				say(cmd, "Listening. Ctrl-C ends the audit and prints its report.")
				stopProgress = working("Auditing")
			}
			audit.Notify = func(note string) { say(cmd, "%s", note) }
			ctx, stop := interruptible(cmd)
			defer stop()
			report, err := n.broker.Audit(ctx, audit)
			if stopProgress(); report == nil {
				return err
			}
			if len(report.Silent) > 0 {
				err = errors.Join(err, errors.New(counted(len(report.Silent), "silent station")))
			}
			if n.json {
				return errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(report))
			}
			return errors.Join(err, report.Print(cmd.OutOrStdout()))
		},
	}
	n.flags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&expect, "expect", stationlist.DefaultKinds, "the `kinds` due from a listed station whose row names none")
	flags.DurationVar(&audit.For, "for", 5*time.Minute, "how long to listen; 0 is until interrupted")
	flags.DurationVar(&audit.Grace, "grace", 30*time.Second, "a slot this close to the end is not yet due")
	return cmd
}

// centreFlags is the flags that send, results and audit share.
type centreFlags struct {
	broker         centre.Broker
	list, province string
	json           bool
}

func (n *centreFlags) flags(cmd *cobra.Command) {
	flags, b := cmd.Flags(), &n.broker
	flags.StringVar(&b.URL, "url", centre.DefaultTopology().National, "`URL` of the national broker and its virtual host")
	flags.StringVar(&b.Username, "username", centre.Operator, "the broker's user")
	flags.StringVar((*string)(&b.PasswordFile), "password-file", "", "`file` that holds the user's password (default network/passwords/USERNAME.password)")
	flags.StringVar((*string)(&b.CAFile), "ca-file", "", "`file` of the authorities to trust, instead of the system's")
	flags.StringVar((*string)(&b.CertFile), "cert-file", "", "`file` of a client certificate")
	flags.StringVar((*string)(&b.KeyFile), "key-file", "", "`file` of its key")
	flags.StringVar(&n.list, "list", "", "the station list, a CSV `file`")
	flags.StringVar(&n.province, "province", "", "only this province (`CCCC`)")
	flags.BoolVar(&n.json, "json", false, "print JSON")
	b.Names = centre.DefaultNames()
	nameFlags(cmd, &b.Names)
}

// prepare completes the login, and returns the station list if there is one.
func (n *centreFlags) prepare() ([]centre.Station, error) {
	n.broker.PasswordFile = cmp.Or(n.broker.PasswordFile, plugins.File(centre.PasswordFile("network", n.broker.Username)))
	if n.list == "" {
		return nil, nil
	}
	stations, _, err := stationlist.Load(n.list)
	return stations, err
}

func nameFlags(cmd *cobra.Command, names *centre.Names) {
	flags := cmd.Flags()
	flags.StringVar(&names.Centre, "centre", names.Centre, "the national centre's `CCCC`")
	flags.StringVar(&names.Up, "exchange", names.Up, "the exchange for bulletins")
	flags.StringVar(&names.Down, "command-exchange", names.Down, "the exchange for commands")
	flags.StringToStringVar(&names.Types, "type", nil, "a `KIND=TYPE` that the gateways have changed or added")
}
