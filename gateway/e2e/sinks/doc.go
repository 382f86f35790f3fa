// Package sinks tests the sinks, and the delivery policy that they share, on the built binary.
//
// The tests of Kafka and RabbitMQ need the tag servers. With the tag bench, TestBacklog prints how a
// month's backlog drains over slow links.
package sinks
