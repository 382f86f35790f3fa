//go:build servers

package faults

import "time"

// The base is in every run: the daemon dies, at any moment of its life.
var _ = register("base", func(w *world) part {
	return part{faults: []fault{
		{name: "kill -9", short: 16, full: 800, strike: func() {
			time.Sleep(time.Duration(w.random.IntN(100_000)) * time.Microsecond)
			w.crash()
		}},
		{name: "kill -9, and again as it starts", short: 4, full: 200, strike: func() {
			w.kill()
			w.daemon.Launch()
			time.Sleep(time.Duration(w.random.IntN(40_000)) * time.Microsecond)
			w.crash()
		}},
		{name: "clean restart", short: 2, full: 50, strike: func() {
			w.daemon.Stop()
			w.daemon.Start()
		}},
	}}
})
