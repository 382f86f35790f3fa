package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// KafkaCluster is three Kafka nodes, each both broker and controller. The methods for topics, on any
// of the nodes, reach the whole cluster. Kafka caps min.insync.replicas at a topic's number of replicas,
// so it takes a cluster that has lost a node to make a topic short of them.
type KafkaCluster struct{ Nodes []*Kafka }

// StartKafkaCluster starts a cluster that lasts as long as the test.
func StartKafkaCluster(t testing.TB) *KafkaCluster {
	t.Helper()
	return &KafkaCluster{startKafkaNodes(t, clusterSize, KafkaOptions{})}
}

// Start starts all the nodes that are not running, side by side, and waits until all serve.
func (c *KafkaCluster) Start(t testing.TB) {
	t.Helper()
	for _, k := range c.Nodes {
		if !k.Running() {
			k.launch(t)
		}
	}
	for _, k := range c.Nodes {
		k.await(t)
	}
}

// Sink returns the config of a sink that knows all the nodes. Further settings can follow it.
func (c *KafkaCluster) Sink(name, topic string) string {
	return fmt.Sprintf("\n[sink.%s]\ntype = \"kafka\"\nbrokers = %s\ntopic = %q\n", name, tomlList(c.Nodes[0].addrs()), topic)
}

// WaitInSync waits until each partition of a topic has a leader, and so many replicas in sync.
func (c *KafkaCluster) WaitInSync(t testing.TB, topic string, replicas int) {
	t.Helper()
	c.waitPartitions(t, topic, fmt.Sprint(replicas, " replicas in sync"), func(_ context.Context, p kadm.PartitionDetail) bool {
		return p.Leader > 0 && len(p.ISR) == replicas
	})
}

// MoveLeaders makes the node at an index the leader of each partition of a topic.
func (c *KafkaCluster) MoveLeaders(t testing.TB, topic string, to int) {
	t.Helper()
	admin, id := c.Nodes[0].Admin(), c.Nodes[to].id
	c.waitPartitions(t, topic, "its leaders moved", func(ctx context.Context, p kadm.PartitionDetail) bool {
		if p.Leader != id { // a step that fails is tried again
			others := slices.DeleteFunc(p.Replicas, func(replica int32) bool { return replica == id })
			_, _ = admin.AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{topic: {p.Partition: append([]int32{id}, others...)}})
			_, _ = admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {p.Partition: {}}})
		}
		return p.Leader == id
	})
}

// waitPartitions calls done with each partition of a topic, until it returns true for all.
func (c *KafkaCluster) waitPartitions(t testing.TB, topic, what string, done func(context.Context, kadm.PartitionDetail) bool) {
	t.Helper()
	Eventually(t, "topic "+topic+" to have "+what, func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second) // the node that is asked may be frozen
		defer cancel()
		topics, err := c.Nodes[0].Admin().ListTopics(ctx, topic)
		all := errors.Join(err, topics.Error()) == nil && len(topics[topic].Partitions) > 0
		for _, p := range topics[topic].Partitions {
			all = done(ctx, p) && all
		}
		return all
	})
}
