//go:build servers

package faults

import (
	"encoding/json"
	"regexp"
	"slices"
	"time"

	"stationgate/gateway/e2e/rig"
)

// While a fault stops the flow the verdict is never OK, crash or no crash, and after all the faults it is OK again.
var _ = register("verdict", func(w *world) part {
	// lasting holds a fault until an alarm names it, and for a while after.
	lasting := func(name, alarm string, start, end func()) fault {
		return fault{name: name + ", until the verdict shows it", short: 1, full: 10, strike: func() {
			start()
			named := func(s rig.Status) bool { return s.Alarmed(alarm) }
			w.daemon.WaitStatus("the alarm "+alarm, named)
			for _, disturb := range []func(){func() {}, w.crash} {
				disturb()
				for until := time.Now().Add(time.Second); time.Now().Before(until); time.Sleep(20 * time.Millisecond) {
					if s := w.daemon.Status(); s.Healthy || provinceIsUp(s) {
						w.t.Fatalf("%s, and the status is %s", name, s.JSON)
					}
				}
				w.daemon.WaitStatus("the alarm "+alarm+" to stand", named)
			}
			end()
			w.daemon.WaitStatus("the sink to be up again", provinceIsUp)
		}}
	}
	link := func(c rig.Conditions) func() {
		return func() {
			w.link.Set(c)
			w.link.Reset()
		}
	}
	return part{
		faults: []fault{
			lasting("link down", "sink province down", link(rig.Conditions{Refuse: true}), w.link.Heal),
			lasting("link silent", "sink province down", link(rig.Conditions{Swallow: rig.Both}), w.link.Heal),
			lasting("binding lost", "sink province refused:status",
				func() { w.vhost.Unbind("R.OBS.*.*.*.STATUS") }, func() { w.vhost.Bind("R.OBS.*.*.*.STATUS") }),
		},
		finish: func() {
			// The line that only takes commands has never given a bulletin, and a frame that a kill cut in two
			// is held. Each rightly keeps the verdict from OK until an operator steps in.
			w.daemon.WriteConfig(regexp.MustCompile(`(?m)^\[input\.ordered\]\n(\w.*\n)*`).ReplaceAllString(w.config, ""))
			w.daemon.MustRun("reload")
			if w.daemon.Status().Spool.Held > 0 {
				w.daemon.MustRun("drop", "--held", "--yes")
			}
			w.daemon.WaitStatus("the verdict to be OK", func(s rig.Status) bool { return s.Healthy })
		},
	}
})

// provinceIsUp looks at the sink's own state, since a held frame can keep the verdict from OK whatever the sink does.
func provinceIsUp(s rig.Status) bool {
	type sink struct{ Name, State string }
	var status struct{ Sinks []sink }
	return json.Unmarshal([]byte(s.JSON), &status) == nil && slices.Contains(status.Sinks, sink{"province", "up"})
}
