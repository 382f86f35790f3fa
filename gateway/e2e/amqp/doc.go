// Package amqp holds the black-box tests of delivery to RabbitMQ: the built binary between a
// pseudo-terminal and a real broker, with one thing going wrong at a time.
package amqp
