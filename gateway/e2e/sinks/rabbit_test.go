//go:build servers

package sinks

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

// One killed broker serves both checks, as each start of one costs seconds.
func TestRabbitThatIsKilled(t *testing.T) {
	t.Parallel()
	first := rig.StartRabbit(t, rig.RabbitOptions{})
	primary, standby, alone := first.NewVhost(t), rig.SharedRabbit(t).NewVhost(t), first.NewVhost(t)

	var moved, kept rig.Ledger
	pair := startStation(t, fmt.Sprintf("[sink.province]\ntype = \"amqp\"\nurls = [%q, %q]\nusername = \"guest\"\npassword = \"guest\"\n", primary.URL(), standby.URL()))
	fed := 0
	send := func(n int) {
		for _, frame := range minutes(fed, n) {
			moved.Expect("", frame) // two queues have no order between them
		}
		pair.feed(minutes(fed, n)...)
		fed += n
	}
	send(100)
	pair.drain()
	if n := standby.Depth(rig.Queue); n > 0 {
		t.Errorf("the second broker got %d while the first was up", n)
	}
	stop := func() {
		send(2000)
		first.Kill()
		killed := time.Now()
		send(100)
		pair.drain()
		t.Logf("%v after the kill, the second broker had all that was owed", time.Since(killed))
		if n := standby.Depth(rig.Queue); n < 100 {
			t.Errorf("the second broker has %d", n)
		}
	}
	alone.Track(&kept)
	checkFallback(t, startStation(t, rig.AMQPSink("primary", alone.URL())+"retry = \"500ms\"\n"+fallbackSink), &kept, stop, func() { first.Start(t) })

	rig.Eventually(t, "traffic to return to the first broker", func() bool {
		before := primary.Depth(rig.Queue)
		send(1)
		pair.drain()
		return primary.Depth(rig.Queue) > before
	})
	primary.Track(&moved)
	standby.Track(&moved)
	t.Logf("%+v", moved.Settle(t))
}

func TestTimeLeftToLiveGoesToTheBroker(t *testing.T) {
	t.Parallel()
	v := rig.SharedRabbit(t).NewVhost(t)
	s := startStation(t, rig.AMQPSink("province", v.URL())+"delay = \"1s\"\n[kind.surface-minute]\nlifetime = \"10m\"\n")
	s.feed(minutes(0, 1)...)
	message := v.Collect(rig.Queue).Wait(1)[0]
	if ms, _ := strconv.Atoi(message.Expiration); ms < 500_000 || ms > 599_000 {
		t.Errorf("it expires in %q ms, want ten minutes less the delay", message.Expiration)
	}
}
