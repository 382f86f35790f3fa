//go:build servers

package amqp

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

func TestAnUnroutableStationHoldsUpNoOtherAndNothingOfItIsHeld(t *testing.T) {
	t.Parallel()
	s := running(t, "")
	s.vhost.Bind("R.OBS.BCWH.N.57494.#")
	s.vhost.Unbind("#")
	strays := [][]byte{rig.Frame("00000", 0), rig.Frame("00000", 1)}
	for _, frame := range strays {
		s.ledger.Offer("stray", frame)
		s.line.WriteLine(frame)
	}
	s.alarmed("unroutable")
	s.send(20)
	s.ledger.Settle(t)

	// By now the gateway has also tried the second stray frame.
	time.Sleep(20 * time.Second)
	if st := s.Status(); st.Spool.Held > 0 || st.Sink("province").Backlog != 2 || !st.Alarmed("unroutable") {
		t.Errorf("both frames are to stay owed, with an alarm: %s", st.JSON)
	}
	for _, frame := range strays {
		s.ledger.Expect("stray", frame)
	}
	s.vhost.Bind("#")
	if tally := s.heals(); tally.Repeats > 0 {
		t.Errorf("%+v", tally)
	}
}

func TestACorrectedProvinceFlowsAndOneCommandSendsTheOldBulletins(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.SharedRabbit(t), "")
	s.vhost.PermitKeys("guest", `^R\.OBS\.BCWH\.`)
	s.vhost.Declare(rig.Exchange, "corrected", "R.OBS.BCWH.#", nil)
	s.vhost.Track(&s.ledger)
	s.WriteConfig(s.config + "[station]\nid = \"57494\"\nprovince = \"BCHW\"\n")
	s.Start().WaitUp()
	for s.sent = 0; s.sent < 3; s.sent++ {
		s.ledger.Offer("old", rig.Frame(rig.Station, s.sent))
		s.line.WriteLine(rig.Frame(rig.Station, s.sent))
	}
	s.stored()
	s.alarmed("forbid the key R.OBS.BCHW.")
	s.Stop()
	s.WriteConfig(s.config)
	s.Start().WaitUp()

	// The old stream is probed most often just now, and each probe closes a channel.
	connections := s.link.Connections()
	for range 40 {
		s.send(5)
		time.Sleep(100 * time.Millisecond)
	}
	s.ledger.Settle(t)
	s.alarmed("forbid the key R.OBS.BCHW.")
	if s.link.Connections() != connections {
		t.Errorf("the probes cost %d connections", s.link.Connections()-connections)
	}

	for n := range 3 {
		s.ledger.Expect("old", rig.Frame(rig.Station, n))
	}
	s.MustRun("resend", "--owed", "--relabel")
	if tally := s.heals(); tally.Repeats > 0 || s.Status().Spool.Held > 0 {
		t.Errorf("%+v\n%s", tally, s.Status().JSON)
	}
	for _, d := range s.vhost.Collect("corrected").Wait(s.sent) {
		if rig.Header(d, "CCCC") != rig.Province {
			t.Fatalf("%s came with the headers %v", d.RoutingKey, d.Headers)
		}
	}
}

// RabbitMQ stops reading a connection once some hundreds of messages on one channel wait for such a queue.
func TestABacklogForAQueueWithoutQuorumHoldsUpNoOtherStationOfItsKind(t *testing.T) {
	t.Parallel()
	c := rig.StartRabbitCluster(t, rig.RabbitOptions{})
	v := c.Nodes[0].EmptyVhost(t)
	v.DeclareQuorum("stuck", "R.OBS.*.*.90001.#", 3)
	v.DeclareQuorum("unused", "R.OBS.*.*.90002.#", 3)
	v.DeclareQuorum(rig.Queue, "R.OBS.*.*.57494.#", 1)
	var stuck, healthy rig.Ledger
	v.Track(&healthy)
	link := rig.NewLink(t, c.Nodes[0].Addr)
	d := rig.NewDaemon(t, "[input.feed]\ntype = \"files\"\ndir = \"feed\"\nmode = \"append\"\nformat = \"cma\"\n"+rig.AMQPSink("province", v.URLVia(link.Addr)))
	written := 0
	write := func(ledger *rig.Ledger, id string, n int) {
		var text bytes.Buffer
		for ; n > 0; n, written = n-1, written+1 {
			frame := simulator.Station{ID: id}.Frame(plugins.SurfaceMinute, rig.FirstFrame.Add(time.Duration(written)*time.Minute))
			ledger.Expect(id, frame)
			fmt.Fprintf(&text, "%s\r\n", frame)
		}
		d.WriteFile(fmt.Sprintf("feed/%06d.log", written), text.Bytes())
	}
	write(&stuck, "90001", 2000) // This opens the gateway's window.
	write(&healthy, rig.Station, 1)
	d.Start().WaitStatus("the first backlog to go", func(st rig.Status) bool { return st.Sink("province").Delivered == 2001 })
	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	write(&stuck, "90002", 1) // The first message for a queue stops its whole channel.
	write(&stuck, "90001", 2000)
	d.WaitStatus("the backlog to be accepted", func(st rig.Status) bool { return st.Spool.Stored == 4002 })

	connections := link.Connections()
	write(&healthy, rig.Station, 1000)
	healthy.Settle(t)
	st := d.WaitStatus("the cause to be named", func(st rig.Status) bool { return st.Alarmed("lost its quorum") })
	// One more connection may have been opened for the healthy backlog.
	if link.Connections() > connections+1 || strings.Contains(d.Log(), "alarm=down") || st.Sink("province").Backlog != 2001 {
		t.Errorf("the healthy station had to wait for a new connection: %s", st.JSON)
	}

	c.Start(t)
	for _, queue := range []string{"stuck", "unused"} {
		v.Consume(queue, func(m amqp091.Delivery) { stuck.Arrived(m.MessageId, m.Body) })
	}
	stuck.Settle(t)
	d.WaitStatus("the alarms to go", func(st rig.Status) bool { return st.Drained() && !st.Alarmed("sink province") })
	write(&healthy, rig.Station, 1)
	if tally := healthy.Settle(t); tally.Repeats > 0 {
		t.Errorf("the healthy station has %+v", tally)
	}
}
