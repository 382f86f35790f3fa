package amqp

import (
	"context"
	"fmt"
	"sync"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// countSent counts the bytes of messages, headers and framing included: what a metered link charges for.
const countSent = "sent_bytes"

// connection is a login at one broker.
type connection struct {
	*broker.AMQPConn

	mu      sync.Mutex
	blocked bool // the broker has said that it reads no more
}

// connect logs in to the endpoint that env names, and then calls prepare. ctx bounds both.
func (c *Config) connect(ctx context.Context, env plugins.Env, purpose string, prepare func(*connection) error) (*connection, error) {
	conn := &connection{}
	_, err := c.Dial(ctx, env.Endpoint, "stationgate "+env.Station.ID+" "+purpose, func(dialled *broker.AMQPConn) error {
		conn.AMQPConn = dialled
		conn.CountHeld(func(n int) { env.Count(countSent, n) })
		return prepare(conn)
	})
	return conn, err
}

// findExchange returns a channel, if the exchange exists.
func (c *connection) findExchange(exchange string) (*amqp091.Channel, error) {
	ch, err := c.Probe(func(ch *amqp091.Channel) error {
		if exchange == "" { // the default exchange always exists, and may not be declared
			return nil
		}
		return ch.ExchangeDeclarePassive(exchange, amqp091.ExchangeTopic, true, false, false, false, nil)
	})
	if broker.HasAMQPCode(err, amqp091.NotFound) {
		err = fmt.Errorf("%w; declare it there, or correct the setting exchange", err)
	}
	return ch, err
}
