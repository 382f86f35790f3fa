//go:build servers && root

package faults

import (
	"fmt"
	"time"

	"stationgate/gateway/e2e/rig"
)

// The disk is small enough that the run fills it many times over, so old segments are deleted throughout.
var _ = register("disk", func(w *world) part {
	disk := rig.NewDisk(w.t, 64<<20)
	cutPower := func() {
		w.kill()
		disk.CutPower()
	}
	return part{config: fmt.Sprintf("[spool]\ndir = %q\n", disk.Dir+"/spool"), faults: []fault{
		{name: "power cut", short: 3, full: 100, strike: func() {
			w.flow(150 * time.Millisecond)
			cutPower()
			w.daemon.Start()
		}},
		// With the link down, the spool has the only copy of what was last accepted.
		{name: "power cut in an outage", short: 3, full: 100, strike: func() {
			w.link.Set(rig.Conditions{Refuse: true})
			w.link.Reset()
			w.flow(200 * time.Millisecond)
			cutPower()
			w.link.Heal()
			w.daemon.Start()
		}},
		{name: "disk full", short: 1, full: 20, strike: func() {
			disk.Fill()
			w.suffer(time.Second)
			disk.Free()
		}},
	}}
})
