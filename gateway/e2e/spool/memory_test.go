//go:build root

package spool

import (
	"testing"

	"stationgate/gateway/e2e/rig"
)

// The benchmark does the same with a year, and checks each bulletin.
func TestThirtyDaysDrainUnderAMemoryLimit(t *testing.T) {
	d := rig.NewDaemon(t, input+outage)
	d.Mkdir("in")
	queued := d.Start().Record("in", newYear, 30, func([]byte) {})
	d.Stop()

	d.WriteConfig(input + mended)
	d.LimitMemory(128 << 20)
	d.WriteFile("in/new.txt", minutes(-1, 0))
	waitAccepted(d.Start(), 1)
	if status := d.WaitStatus("the backlog to drain", rig.Status.Drained); status.Sink("out").Delivered != int64(queued+1) {
		t.Fatalf("%d were queued; %s", queued, status.JSON)
	}
}
