package rig

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"
)

// RabbitCluster is three RabbitMQ nodes. A Vhost of any of them exists on all, and its methods go through
// the node that made it. Killing two nodes takes the quorum from each queue that has a member on all three.
type RabbitCluster struct{ Nodes []*Rabbit }

// StartRabbitCluster starts a cluster that lasts as long as the test.
func StartRabbitCluster(t testing.TB, options RabbitOptions) *RabbitCluster {
	t.Helper()
	c, peers := &RabbitCluster{}, newRabbitPeers(options.Prefix)
	peers.erlangFlags = "+S 1 +SDcpu 1 +SDio 2"
	options.Conf += "\nraft.wal_max_size_bytes = 16000000\ncluster_formation.peer_discovery_backend = classic_config\n"
	for i := range clusterSize {
		c.Nodes = append(c.Nodes, &Rabbit{name: fmt.Sprintf("rig%d@localhost", i), rabbitPeers: peers})
		options.Conf += fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s\n", i, c.Nodes[i].name)
	}
	for _, r := range c.Nodes {
		t.Cleanup(r.Close)
		Must(t, r.prepare(options))
	}
	c.Start(t)
	return c
}

// Start starts all the nodes that are not running, side by side, and waits until each sees the others.
func (c *RabbitCluster) Start(t testing.TB) {
	t.Helper()
	var starts errgroup.Group
	for _, r := range c.Nodes {
		if !r.node.Running() {
			starts.Go(r.start)
		}
	}
	Must(t, starts.Wait())
	for _, r := range c.Nodes {
		Eventually(t, r.name+" to see its peers", func() bool {
			return r.Eval(t, "length(rabbit_nodes:all_running()).") == fmt.Sprint(clusterSize)
		})
	}
}

// Sink returns the config of a sink that publishes to a virtual host through any of the nodes.
// Further settings can follow it.
func (c *RabbitCluster) Sink(name string, v *Vhost) string {
	var urls []string
	for _, r := range c.Nodes {
		urls = append(urls, v.URLVia(r.Addr))
	}
	return strings.Replace(AMQPSink(name, ""), `[""]`, string(tomlList(urls)), 1)
}

// DeclareQuorum makes a quorum queue with so many members, and binds it to Exchange. The first member
// is on the Vhost's own node, so a queue of one outlasts the loss of the other nodes.
func (v *Vhost) DeclareQuorum(queue, key string, members int) {
	v.t.Helper()
	v.Declare(Exchange, queue, key, amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": members})
	Eventually(v.t, queue+" to have its members", func() bool {
		return v.evalQueue(queue, `case ra:members(amqqueue:get_pid(Q)) of {ok, Members, _} -> length(Members); _ -> 0 end`) == fmt.Sprint(members)
	})
}

// evalQueue evaluates an Erlang expression in which Q is the queue.
func (v *Vhost) evalQueue(queue, expression string) string {
	v.t.Helper()
	return v.Rabbit.Eval(v.t, `{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<%q>>, queue, <<%q>>)), %s.`, v.Name, queue, expression)
}

// Leader waits until a quorum queue has a leader, and returns its index in Nodes.
func (c *RabbitCluster) Leader(v *Vhost, queue string) (leader int) {
	v.t.Helper()
	Eventually(v.t, queue+" to have a leader", func() bool {
		node := v.evalQueue(queue, `{Name, _} = amqqueue:get_pid(Q), case ra:members({Name, node()}) of {ok, _, {_, Node}} -> Node; _ -> none end`)
		leader = slices.IndexFunc(c.Nodes, func(r *Rabbit) bool { return r.name == strings.Trim(node, "'") })
		return leader >= 0
	})
	return leader
}

// MoveLeader makes the node at an index the leader of a quorum queue.
func (c *RabbitCluster) MoveLeader(v *Vhost, queue string, to int) {
	v.t.Helper()
	Eventually(v.t, "the leader of "+queue+" to move", func() bool {
		v.evalQueue(queue, fmt.Sprintf(`catch rabbit_quorum_queue:transfer_leadership(Q, '%s'), ok`, c.Nodes[to].name))
		return c.Leader(v, queue) == to
	})
}
