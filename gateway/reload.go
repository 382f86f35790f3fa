package gateway

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/delivery"
	"stationgate/gateway/disk"
	"stationgate/gateway/health"
	"stationgate/gateway/ingest"
	"stationgate/gateway/notify"
	"stationgate/gateway/supervise"
)

// inputStopTime is how long inputs are given to stop before they are left behind.
const inputStopTime = 2500 * time.Millisecond

// Reload applies the config that load gives, and restarts only what it changes. If load fails,
// nothing changes, and the error stands as an alarm until a reload succeeds.
func (g *Gateway) Reload(load func() (*config.Config, error)) (changes config.Changes, err error) {
	g.changing.Lock()
	defer g.changing.Unlock()
	old, alarms := g.Config(), g.health.Of("config")
	cfg, err := load()
	if err != nil {
		alarms.Alarm("invalid", "the config was not reloaded: "+err.Error(), "mend it, and run `stationgate reload`; the daemon would not start with it")
		return changes, err
	}
	alarms.Clear("invalid")
	fixed := cfg.KeepFixed(old)
	alarms.Set(len(fixed) > 0, "restart", "these settings have changed, and need a restart: "+strings.Join(fixed, ", "), "restart the daemon")

	if g.writer.SetConfig(cfg); g.running {
		changes = g.apply(old, cfg)
	}
	changes.NeedRestart = fixed
	g.log.Info("config reloaded", "started", changes.Started, "restarted", changes.Restarted, "stopped", changes.Stopped)
	return changes, nil
}

// apply stops the inputs and sinks whose settings differ in cfg, and starts those that are then missing.
func (g *Gateway) apply(old, cfg *config.Config) (changes config.Changes) {
	g.spool.SetLimits(disk.Limits(cfg.Spool))
	sameStation := reflect.DeepEqual(old.Station, cfg.Station) // every plugin is told the station
	inputs := slices.DeleteFunc(g.parts.inputs.all(), func(in *ingest.Input) bool {
		now, ok := cfg.Inputs[in.Name]
		return ok && sameStation && now.Type == in.Config.Type && now.Digest == in.Config.Digest && now.Backfill == in.Config.Backfill
	})
	senders := slices.DeleteFunc(g.parts.senders.all(), func(s *delivery.Sender) bool {
		now, ok := cfg.Sinks[s.Name]
		return ok && sameStation && now.Digest == s.Config.Digest
	})
	g.stop(inputs, senders)
	for _, s := range g.parts.senders.all() {
		s.Retry()
	}
	g.guardInputs(cfg)
	renew(&changes, "sink ", &g.parts.senders, senders, cfg.Sinks, g.health.Alarms, g.spool.Age(), g.delivery.Start)
	renew(&changes, "input ", &g.parts.inputs, inputs, cfg.Inputs, g.health.Alarms, g.spool.Age(), g.writer.Start)
	g.stopNetworkTasks()
	g.startNetworkTasks(cfg)
	if g.stopNotifier(); cfg.Notify.URL != "" || cfg.Notify.AliveURL != "" {
		n := &notify.Notifier{Config: cfg, Status: g.health.Status, Store: g.spool.Scope("n/"), Alarms: g.health.Of(notify.Source)}
		g.notifier = supervise.Start(n.Run)
	}
	return changes
}

func (g *Gateway) stopNotifier() {
	if g.notifier != nil {
		supervise.StopAll(time.Second, g.notifier)
		g.notifier = nil
		g.health.Forget(notify.Source)
	}
}

// guardInputs tells the inputs that run on where the gateway's own files now are, and those that are to
// start where the spool still is. Loading has already reported what is wrong with their settings.
func (g *Gateway) guardInputs(cfg *config.Config) {
	for _, in := range g.parts.inputs.all() {
		_ = cfg.Guard(in.Config)
	}
	for _, in := range cfg.Inputs {
		_ = cfg.Guard(in)
	}
}

// renew takes the stopped inputs or sinks out of running, and starts those that are wanted and not there.
func renew[T, C any](changes *config.Changes, role string, running *named[T], stopped []*T, wanted map[string]C,
	alarms *health.Alarms, age time.Duration, start func(name string, reporter *health.Reporter, before *T) *T,
) {
	next := map[string]*T{}
	for _, name := range slices.Sorted(maps.Keys(running.byName())) {
		if part := running.get(name); !slices.Contains(stopped, part) {
			next[name] = part
			continue
		}
		if _, ok := wanted[name]; !ok {
			alarms.Forget(role + name)
			changes.Stopped = append(changes.Stopped, role+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if next[name] != nil {
			continue
		}
		before := running.get(name)
		if next[name] = start(name, alarms.Renew(role+name, age), before); before != nil {
			changes.Restarted = append(changes.Restarted, role+name)
		} else {
			changes.Started = append(changes.Started, role+name)
		}
	}
	running.replace(next)
}

// stop stops the inputs, with any other tasks, and then the sinks.
func (g *Gateway) stop(inputs []*ingest.Input, senders []*delivery.Sender, first ...*supervise.Task) {
	var last []*supervise.Task
	for _, in := range inputs {
		first = append(first, in.Task)
	}
	for _, s := range senders {
		last = append(last, s.Task)
	}
	if !supervise.StopAll(inputStopTime, first...) {
		g.log.Warn("an input is stuck, and was left behind")
	}
	if !supervise.StopAll(delivery.StopTime, last...) {
		g.log.Warn("a sink is stuck, and was left behind")
	}
}
