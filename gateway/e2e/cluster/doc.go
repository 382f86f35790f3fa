// Package cluster tests that what is stuck holds up nothing else, against three RabbitMQ nodes with
// quorum queues and three Kafka nodes.
//
// The tests of one outage need the tag servers. The fault run on clusters takes minutes, so it needs
// the tag bench too; docs/reliability.md gives its command and its results.
package cluster
