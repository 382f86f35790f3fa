// Package receiver tests the daemon as a centre runs it: behind RabbitMQ or Kafka, and as the end of a USB carry.
package receiver
