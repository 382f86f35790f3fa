// Package bundles tests bundles on the built binary: through each protocol to a receiver, and what they cost on the link.
//
// The tests of RabbitMQ and Kafka need the tag servers. Those that take minutes need the tag bench too.
package bundles
