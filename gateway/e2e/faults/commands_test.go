//go:build servers

package faults

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

// Commands are under way as the daemon dies, and their sender repeats some.
var _ = register("commands", func(w *world) part {
	o := &orders{world: w, device: simulator.NewLine(simulator.Options{
		Station: simulator.Station{ID: rig.Station},
		Faults:  simulator.Faults{ReplyDelay: 5 * time.Millisecond},
	})}
	ctx, unplug := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := o.device.ServePty(ctx, w.daemon.Path("ordered")); err != nil {
			w.t.Error(err)
		}
	})
	w.t.Cleanup(func() { unplug(); serving.Wait() })
	w.vhost.Declare(rig.Exchange, "answers", "#.CTL_RESULT", nil)
	o.answers = w.vhost.Collect("answers")
	return part{
		config: "[input.ordered]\ntype = \"serial\"\ndevice = \"ordered\"\ndialect = \"plain\"\npoll = \"0\"\nallow = [\"DATETIME\"]\n" +
			rig.AMQPSink("orders", w.vhost.URLVia(w.link.Addr)) +
			"commands = true\nmatch = [\"result\"]\nretry = \"200ms\"\ntimeout = \"2s\"\nheartbeat = \"2s\"\n",
		faults: []fault{{name: "kill -9 among commands", short: 8, full: 200, strike: o.strike}},
		finish: o.check,
	}
})

type orders struct {
	*world
	device  *simulator.Line
	answers *rig.Inbox
	sent    int
}

// line is the nth command. No two are equal, so the device's log tells which it was given.
func (*orders) line(n int) string {
	return rig.FirstFrame.Add(time.Duration(n) * time.Second).Format("DATETIME,2006-01-02,15:04:05")
}

func (o *orders) publish(n int) {
	o.vhost.Publish(rig.CommandExchange, rig.CommandKey, amqp.Table{
		"UUID": fmt.Sprint("order-", n), "SendTime": time.Now().UTC().Format(time.DateTime), "lifeCycle": "86400",
	}, o.line(n))
}

// strike kills just after a write, or else somewhere between the broker and the spooled result.
func (o *orders) strike() {
	if o.sent > 0 {
		o.publish(o.random.IntN(o.sent))
	}
	for range 3 {
		o.publish(o.sent)
		o.sent++
	}
	if o.random.IntN(2) == 0 {
		last := o.line(o.sent - 1)
		rig.Eventually(o.t, last+" to be written", func() bool {
			return slices.Contains(o.device.Commands(), last) || len(o.results()[o.sent-1]) > 0
		})
	} else {
		time.Sleep(time.Duration(o.random.IntN(20_000)) * time.Microsecond)
	}
	o.crash()
}

// results gives the state in each command's results, by the results' own UUIDs.
func (o *orders) results() map[int]map[string]string {
	results := map[int]map[string]string{}
	for _, d := range o.answers.All() {
		var n int
		if _, err := fmt.Sscanf(rig.Header(d, "DataID"), "order-%d", &n); err != nil {
			continue
		}
		if results[n] == nil {
			results[n] = map[string]string{}
		}
		results[n][rig.Header(d, "UUID")] = rig.Header(d, "TaskState")
	}
	return results
}

func (o *orders) check() {
	// Commands run in order, so the result of one more shows that every repeat has been dealt with.
	o.publish(o.sent)
	o.sent++
	rig.Eventually(o.t, "a result for every command", func() bool { return len(o.results()) == o.sent })
	writes, states := map[string]int{}, map[string]int{}
	for _, line := range o.device.Commands() {
		writes[line]++
	}
	for n, results := range o.results() {
		written := writes[o.line(n)]
		for _, state := range results {
			states[fmt.Sprintf("%s, written %d times", state, written)]++
			// Its life is long and it is allowed, so only a kill or a slow device can keep it from being done.
			possible := state == "done" && written == 1 || (state == "unknown" || state == "failed") && written <= 1
			if len(results) > 1 || !possible {
				o.t.Errorf("command %d was written %d times, and has the results %v", n, written, results)
			}
		}
	}
	o.t.Logf("%d commands: %v", o.sent, states)
}
