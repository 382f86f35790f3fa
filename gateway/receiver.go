package gateway

import (
	"context"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/network"
	"stationgate/gateway/report"
	"stationgate/gateway/supervise"
	"stationgate/plugins"
)

// repairLife is how long a station may take to get a command that asks for lost bulletins.
const repairLife = time.Hour

// receivingInputs returns what the ledger of the network needs of each input that takes envelopes.
func (g *Gateway) receivingInputs(cfg *config.Config) map[string]network.Input {
	inputs, spool := map[string]network.Input{}, g.health.Of("spool")
	for name, settings := range cfg.Inputs {
		receiving, ok := settings.Receiving()
		if !ok {
			continue
		}
		one := network.Input{Listening: func() bool {
			in := g.parts.inputs.get(name)
			return in != nil && in.Source() != nil && !spool.Standing("full") && !spool.Standing("write")
		}}
		for _, s := range settings.Stations {
			one.List = append(one.List, network.Listed{ID: s.ID, Name: s.Name, Province: s.Province, Level: s.Level, Kinds: s.Expected})
		}
		if receiving.Repair {
			one.Command = func(ctx context.Context, to network.Listed, line string) error {
				in := g.parts.inputs.get(name)
				if in == nil {
					return supervise.ErrStopped
				}
				_, err := in.SendCommand(ctx, plugins.Address{Province: to.Province, Level: to.Level, Station: to.ID}, line, repairLife)
				return err
			}
		}
		inputs[name] = one
	}
	return inputs
}

// startNetworkTasks starts the reports of a station, and the watching and repairing of a receiver.
func (g *Gateway) startNetworkTasks(cfg *config.Config) {
	start := func(run func(context.Context)) { g.networkTasks = append(g.networkTasks, supervise.Start(run)) }
	for name, sink := range cfg.Sinks {
		if sink.Report > 0 {
			r := &report.Reporter{Sink: name, Version: g.admin().Version, Spool: g.spool, Writer: g.writer, Status: g.health.Status, Recall: g.parts.recall, Log: g.log}
			start(func(ctx context.Context) { r.Run(ctx, sink.Report.Std()) })
		}
	}
	if g.network.Configure(g.receivingInputs(cfg)); !cfg.IsReceiver() {
		return
	}
	start(g.network.Watch)
	start(func(ctx context.Context) {
		g.network.Repair(ctx, g.log, func(input string, err error) {
			if alarms := g.health.Of("network"); err != nil {
				alarms.Alarm("repair:"+input, "input "+input+" cannot ask for lost bulletins: "+err.Error(), "check that its login may publish commands; it tries again after each report")
			} else {
				alarms.Clear("repair:" + input)
			}
		})
	})
}

func (g *Gateway) stopNetworkTasks() {
	supervise.StopAll(time.Second, g.networkTasks...)
	g.networkTasks = nil
	g.health.Forget("network")
}
