//go:build servers

package faults

import (
	"time"

	"stationgate/gateway/e2e/rig"
)

var _ = register("broker", func(w *world) part {
	rabbit := w.vhost.Rabbit
	return part{faults: []fault{
		{name: "broker killed", short: 1, full: 20, strike: func() {
			rabbit.Kill()
			w.suffer(200 * time.Millisecond)
			rabbit.Start(w.t)
		}},
		{name: "broker shut down", short: 0, full: 5, strike: func() {
			rabbit.Stop(w.t)
			w.suffer(200 * time.Millisecond)
			rabbit.Start(w.t)
		}},
		// RabbitMQ closes its listeners and its store, and recovers from disk, but Erlang need not boot again.
		{name: "broker stop_app, start_app", short: 1, full: 25, strike: func() {
			rabbit.Eval(w.t, "ok = rabbit:stop().")
			w.suffer(200 * time.Millisecond)
			rabbit.Eval(w.t, "ok = rabbit:start().")
		}},
		{name: "broker memory alarm", short: 1, full: 20, strike: func() {
			rabbit.MemoryAlarm(w.t, true)
			w.suffer(time.Second)
			rabbit.MemoryAlarm(w.t, false)
		}},
	}}
})

// handshake is about how many bytes go each way before the first bulletin.
const handshake = 700

var _ = register("link", func(w *world) part {
	anyWay := func() rig.Direction { return []rig.Direction{rig.Up, rig.Down, rig.Both}[w.random.IntN(3)] }
	// The link heals without a word, so the gateway must find out for itself that its connection is dead.
	endure := func(c rig.Conditions, d time.Duration) {
		w.link.Set(c)
		w.suffer(d)
		w.link.Heal()
	}
	return part{faults: []fault{
		{name: "link reset", short: 2, full: 50, strike: w.link.Reset},
		{name: "link slow", short: 1, full: 20, strike: func() {
			endure(rig.Conditions{Rate: 1200 << w.random.IntN(8), Delay: time.Duration(w.random.IntN(300)) * time.Millisecond}, time.Second)
		}},
		{name: "link stalled at some step", short: 2, full: 50, strike: func() {
			w.link.Set(rig.Conditions{Stall: anyWay(), StallAfter: w.random.IntN(2 * handshake)})
			w.link.Reset()
			w.suffer(600 * time.Millisecond)
			w.link.Heal()
		}},
		{name: "link silent towards the broker", short: 1, full: 15, strike: func() {
			w.link.Set(rig.Conditions{Swallow: rig.Up})
			w.flow(400 * time.Millisecond)
			w.link.Heal()
		}},
		{name: "link silent some way", short: 1, full: 25, strike: func() { endure(rig.Conditions{Swallow: anyWay()}, 400*time.Millisecond) }},
	}}
})
