package rig

import (
	"fmt"
	"os"
	"time"

	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

// Record hands a running daemon so many days of a simulated station, a file a day, and returns how
// many bulletins that was. The input must read cma frames from a folder of the same name as itself.
func (d *Daemon) Record(input string, from time.Time, days int, visit func(frame []byte)) (count int) {
	d.t.Helper()
	station, before := simulator.Station{ID: Station}, d.Status().Input(input).Accepted
	kinds := []string{plugins.SurfaceMinute, plugins.RadiationMinute, plugins.Status, plugins.SurfaceHourly, plugins.RadiationHourly}
	var frames []byte
	accepted := func(path string, count int) {
		d.WaitStatus("a day to be accepted", func(s Status) bool { return s.Input(input).Accepted >= before+int64(count) })
		Must(d.t, os.RemoveAll(path))
	}
	previous := ""
	for day := range days {
		written := count
		frames = frames[:0]
		for minute := range 1440 {
			at := from.Add(time.Duration(day*1440+minute) * time.Minute)
			for _, kind := range kinds {
				if start := len(frames); station.Due(kind, at) {
					frames = station.AppendFrame(frames, kind, at)
					visit(frames[start:])
					frames, count = append(frames, '\n'), count+1
				}
			}
		}
		accepted(previous, written)
		previous = d.WriteFile(fmt.Sprintf("%s/day%03d.txt", input, day), frames)
	}
	accepted(previous, count)
	return count
}
