//go:build servers

package cluster

import (
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

const (
	stuckCount, healthyCount = 24, 15

	// The healthy bulletins come this far apart, so that the outage outlasts two of the sink's timeouts.
	healthyInterval = 2500 * time.Millisecond
	// A healthy bulletin that takes this long has waited behind a stuck one, whose timeout is 15 s.
	heldUp = 10 * time.Second
)

// outage is one gateway, with default settings, whose far side stops answering for one of two kinds.
type outage struct {
	*gateway
	stuckKind, healthyKind string
	stuck, healthy         rig.Ledger
	alarmed                bool
}

// outages returns one in which the stuck kind has the higher priority, and one in which it has the lower.
func outages() []*outage {
	return []*outage{
		{stuckKind: plugins.SurfaceHourly, healthyKind: plugins.SurfaceMinute},
		{stuckKind: plugins.SurfaceMinute, healthyKind: plugins.SurfaceHourly},
	}
}

func TestQueueWithoutQuorumHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	c, all := rig.StartRabbitCluster(t, rig.RabbitOptions{}), outages()
	var vhosts []*rig.Vhost
	for _, o := range all {
		v := c.Nodes[0].EmptyVhost(t)
		v.DeclareQuorum("stuck", bindings[o.stuckKind], 3)
		v.DeclareQuorum("healthy", bindings[o.healthyKind], 1)
		v.TrackQueue("healthy", &o.healthy)
		o.gateway, vhosts = startGateway(t, c.Sink("out", v)), append(vhosts, v)
	}
	endure(t, all, "quorum", func() {
		c.Nodes[1].Kill()
		c.Nodes[2].Kill()
	}, func() {
		c.Start(t)
		for i, o := range all {
			vhosts[i].TrackQueue("stuck", &o.stuck)
		}
	})
}

func TestTopicShortOfReplicasHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	c, all := rig.StartKafkaCluster(t), outages()
	k := c.Nodes[0]
	var topics []string
	for _, o := range all {
		stuck, healthy := o.stuckKind+"."+o.stuckKind, o.stuckKind+"."+o.healthyKind
		k.CreateTopic(t, stuck, 1, "min.insync.replicas=3")
		k.CreateTopic(t, healthy, 1, "min.insync.replicas=2")
		// With one leader for both, the healthy topic shares its connection with the stuck one.
		c.MoveLeaders(t, stuck, 0)
		c.MoveLeaders(t, healthy, 0)
		k.Track(t, stuck, &o.stuck)
		k.Track(t, healthy, &o.healthy)
		o.gateway, topics = startGateway(t, c.Sink("out", o.stuckKind+".{kind}")), append(topics, stuck, healthy)
	}
	endure(t, all, "in-sync replicas", func() {
		c.Nodes[2].Kill()
		for _, topic := range topics {
			c.WaitInSync(t, topic, 2)
		}
	}, func() { c.Start(t) })
}

// endure takes the gateways through one outage of their cluster. The log must name its cause.
func endure(t *testing.T, all []*outage, cause string, begin, end func()) {
	for _, o := range all {
		o.write(rig.Station, o.stuckKind, &o.stuck)
		o.write(rig.Station, o.healthyKind, &o.healthy)
		o.WaitStatus("both kinds to be delivered", func(s rig.Status) bool { return s.Sink("out").Delivered == 2 })
	}
	begin()
	for _, o := range all {
		for range stuckCount {
			o.write(rig.Station, o.stuckKind, &o.stuck)
		}
		o.WaitStatus("the stuck kind to be owed", func(s rig.Status) bool { return s.Sink("out").ByKind[o.stuckKind] == stuckCount })
	}
	for n := range healthyCount {
		for _, o := range all {
			o.write(rig.Station, o.healthyKind, &o.healthy)
		}
		for written, missing := time.Now(), true; missing || time.Since(written) < healthyInterval; time.Sleep(250 * time.Millisecond) {
			missing = false
			for _, o := range all {
				o.checkAlarm()
				if o.healthy.Tally().Missing == 0 {
					continue
				}
				if missing = true; time.Since(written) > heldUp {
					t.Fatalf("%s is stuck, and holds up %s %d of %d:\n%s", o.stuckKind, o.healthyKind, n+1, healthyCount, o.report().JSON)
				}
			}
		}
	}
	for _, o := range all {
		if !o.alarmed {
			t.Errorf("%s is stuck, and has no critical alarm:\n%s", o.stuckKind, o.report().JSON)
		}
		if !strings.Contains(o.Log(), cause) {
			t.Errorf("%s is stuck, and the log does not speak of the %s", o.stuckKind, cause)
		}
	}
	end()
	for _, o := range all {
		o.waitHealed()
		t.Logf("%s, which was stuck: %+v", o.stuckKind, o.stuck.Settle(t))
		// Any repeat is ahead of this last one in its queue, and so has been counted when it arrives.
		o.write(rig.Station, o.healthyKind, &o.healthy)
		if repeats := o.healthy.Settle(t).Repeats; repeats > 0 {
			t.Errorf("%s was stuck, and %s was repeated %d times", o.stuckKind, o.healthyKind, repeats)
		}
	}
}

// checkAlarm fails the test if the stuck kind's alarm, once raised, has gone, or if it is not all owed.
func (o *outage) checkAlarm() {
	o.t.Helper()
	r := o.report()
	switch alarmed := r.stuck("out", o.stuckKind); {
	case r.Sink("out").ByKind[o.stuckKind] != stuckCount:
		o.t.Fatalf("all %d of %s should be owed:\n%s", stuckCount, o.stuckKind, r.JSON)
	case r.stuck("out", o.healthyKind):
		o.t.Fatalf("%s is healthy, and has an alarm:\n%s", o.healthyKind, r.JSON)
	case o.alarmed && !alarmed:
		o.t.Fatalf("%s is still stuck, and its critical alarm has ended:\n%s", o.stuckKind, r.JSON)
	default:
		o.alarmed = alarmed
	}
}
