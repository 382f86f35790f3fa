//go:build servers

package sinks

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

// With two nodes of three gone there is no controller to shrink the in-sync replicas. The leader then neither
// stores nor refuses: it keeps each request until its time is up, and reads no other on that connection.
func TestATopicWhoseFollowersAreGoneHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	c := rig.StartKafkaCluster(t)
	k, stuckTopic, healthyTopic := c.Nodes[0], "obs."+plugins.SurfaceHourly, "obs."+plugins.SurfaceMinute
	k.CreateTopic(t, stuckTopic, 1, "min.insync.replicas=2")
	c.MoveLeaders(t, stuckTopic, 0)
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: healthyTopic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1}}}}}
	_, err := create.RequestWith(t.Context(), k.Client(t))
	rig.Must(t, err)
	c.WaitInSync(t, healthyTopic, 1)

	var stuck, healthy rig.Ledger
	s := startStation(t, c.Sink("lake", "obs.{kind}"))
	s.expect(&stuck, "hourly", frames(rig.Station, plugins.SurfaceHourly, 0, 1)...)
	s.expect(&healthy, "minutes", minutes(0, 1)...)
	s.drain()
	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	s.expect(&stuck, "hourly", frames(rig.Station, plugins.SurfaceHourly, 1, 24)...)
	s.waitAlarm("topic " + stuckTopic + " is short of in-sync replicas")
	var slowest time.Duration
	for n := range 15 {
		began := time.Now()
		s.expect(&healthy, "minutes", minutes(1+n, 1)...)
		s.WaitStatus("the healthy topic to go on", func(st rig.Status) bool { return st.Sink("lake").ByKind[plugins.SurfaceMinute] == 0 })
		slowest = max(slowest, time.Since(began))
	}
	t.Logf("the slowest healthy bulletin took %v", slowest)
	if st := s.Status(); st.Sink("lake").Backlog != 24 || !st.Alarmed("replicas:"+stuckTopic) || strings.Contains(s.Log(), "alarm=down") {
		t.Errorf("24 are to be owed, with an alarm, and the sink is to stay up: %s", st.JSON)
	}

	c.Start(t)
	s.WaitStatus("the alarms to go", func(st rig.Status) bool { return st.Drained() && !st.Alarmed("sink lake") })
	k.Track(t, stuckTopic, &stuck)
	k.Track(t, healthyTopic, &healthy)
	stuck.Settle(t)
	if tally := healthy.Settle(t); tally.Repeats > 0 {
		t.Errorf("the healthy topic has %+v", tally)
	}
}
