package gateway

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"stationgate/gateway/config"
)

// How long inputs, and then sinks, are given to stop before they are left behind.
const (
	inputStopTime = 2500 * time.Millisecond
	sinkStopTime  = landingTime + closingTime + 500*time.Millisecond
)

// Changes is what a reload did, in terms such as "sink province".
type Changes struct {
	Started     []string `json:"started"`
	Restarted   []string `json:"restarted"`
	Stopped     []string `json:"stopped"`
	NeedRestart []string `json:"need_restart"` // settings that stay as they were until the daemon restarts
}

// Reload applies the config that load gives, and restarts only what it changes. If load fails,
// nothing changes, and the error stands as an alarm until a reload succeeds.
func (g *Gateway) Reload(load func() (*config.Config, error)) (Changes, error) {
	g.changing.Lock()
	defer g.changing.Unlock()
	old, to := g.Config(), g.alarms.of("config")
	cfg, err := load()
	if err != nil {
		to.Alarm("invalid", "the config was not reloaded: "+err.Error(), "mend it, and run `stationgate reload`; the daemon would not start with it")
		return Changes{}, err
	}
	to.Clear("invalid")
	fixed := keepFixed(old, cfg)
	to.set(len(fixed) > 0, "restart", "these settings have changed, and need a restart: "+strings.Join(fixed, ", "), "restart the daemon")

	g.plan.Store(newPlan(cfg))
	var changes Changes
	if g.running {
		changes = g.apply(old, cfg)
	}
	changes.NeedRestart = fixed
	g.log.Info("config reloaded", "started", changes.Started, "restarted", changes.Restarted, "stopped", changes.Stopped)
	return changes, nil
}

// keepFixed puts back the settings that only a restart can change, and names those that differed.
func keepFixed(old, cfg *config.Config) (names []string) {
	keep(&names, "spool.dir", old.Spool.Dir, &cfg.Spool.Dir)
	keep(&names, "admin.listen", old.Admin.Listen, &cfg.Admin.Listen)
	keep(&names, "admin.socket", old.Admin.Socket, &cfg.Admin.Socket)
	keep(&names, "log.format", old.Log.Format, &cfg.Log.Format)
	return names
}

func keep[T comparable](names *[]string, name string, was T, is *T) {
	if *is != was {
		*names, *is = append(*names, name), was
	}
}

// apply makes what runs agree with cfg. It needs changing.
func (g *Gateway) apply(old, cfg *config.Config) (changes Changes) {
	g.spool.SetLimits(limitsOf(cfg.Spool))
	moved := !reflect.DeepEqual(old.Station, cfg.Station) // every plugin is told the station
	inputs, routes := g.stop(func(in *input) bool {
		now, ok := cfg.Inputs[in.name]
		return !ok || moved || now.Type != in.config.Type || now.Digest != in.config.Digest || now.Backfill != in.config.Backfill
	}, func(r *route) bool {
		now, ok := cfg.Sinks[r.name]
		return !ok || moved || now.Digest != r.config.Digest
	})
	g.guardInputs(cfg)

	g.mu.Lock()
	defer g.mu.Unlock()
	renew(&changes, "sink ", g.routes, routes, cfg.Sinks, g.alarms, func(name string, was *route) *route {
		var counts tally
		if was != nil {
			counts = was.counts()
		}
		return g.startRoute(name, cfg, counts)
	})
	renew(&changes, "input ", g.inputs, inputs, cfg.Inputs, g.alarms, func(name string, was *input) *input {
		var counts InputStatus
		if was != nil {
			counts = was.status()
		}
		return g.startInput(name, cfg, counts)
	})
	return changes
}

// guardInputs tells the inputs that run on where the gateway's own files now are, and those that are to
// start where the spool still is. Loading has already reported what is wrong with their settings.
func (g *Gateway) guardInputs(cfg *config.Config) {
	running, _ := g.parts()
	for _, in := range running {
		_ = cfg.Guard(in.config)
	}
	for _, in := range cfg.Inputs {
		_ = cfg.Guard(in)
	}
}

// renew takes what has been stopped out of running, and starts what is wanted and not there.
func renew[T, C any](changes *Changes, role string, running, stopped map[string]*T, wanted map[string]C, alarms *alarms, begin func(name string, was *T) *T) {
	for _, name := range slices.Sorted(maps.Keys(stopped)) {
		delete(running, name)
		alarms.forget(role + name)
		if _, ok := wanted[name]; !ok {
			changes.Stopped = append(changes.Stopped, role+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if running[name] != nil {
			continue
		}
		if running[name] = begin(name, stopped[name]); stopped[name] != nil {
			changes.Restarted = append(changes.Restarted, role+name)
		} else {
			changes.Started = append(changes.Started, role+name)
		}
	}
}

// stop stops the chosen inputs, with any other tasks, and then the chosen sinks. It returns them by name.
func (g *Gateway) stop(stopInput func(*input) bool, stopRoute func(*route) bool, others ...*task) (map[string]*input, map[string]*route) {
	allInputs, allRoutes := g.parts()
	inputs, routes := map[string]*input{}, map[string]*route{}
	var sinks []*task
	for _, in := range allInputs {
		if stopInput(in) {
			inputs[in.name], others = in, append(others, in.task)
		}
	}
	for _, r := range allRoutes {
		if stopRoute(r) {
			routes[r.name], sinks = r, append(sinks, r.task)
		}
	}
	if !stopAll(inputStopTime, others...) {
		g.log.Warn("an input is stuck, and was left behind")
	}
	if !stopAll(sinkStopTime, sinks...) {
		g.log.Warn("a sink is stuck, and was left behind")
	}
	return inputs, routes
}

// parts returns the inputs and the routes, each by name.
func (g *Gateway) parts() ([]*input, []*route) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return byName(g.inputs), byName(g.routes)
}

func byName[T any](m map[string]T) (sorted []T) {
	for _, name := range slices.Sorted(maps.Keys(m)) {
		sorted = append(sorted, m[name])
	}
	return sorted
}
