// Package amqp is the input that reads a RabbitMQ queue, for a receiver.
//
// It hands messages over as they came, and acknowledges each only once the gateway has synced it. It declares
// nothing: exchanges, queues and bindings belong to the centre.
//
// Of this module it imports only the contract and package broker.
package amqp

import (
	"context"
	"errors"
	"fmt"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// Config is the settings of an AMQP input.
type Config struct {
	broker.AMQP
	plugins.Receiving
	Queue           string `toml:"queue"`
	RoutingKey      string `toml:"routing_key"` // tells where a message's key names its sender
	CommandExchange string `toml:"command_exchange"`
	CommandKey      string `toml:"command_key"`
}

// NewConfig returns the defaults, which are the names of CTS2.0.
func NewConfig() *Config {
	return &Config{
		AMQP:            broker.NewAMQP(),
		RoutingKey:      "R.OBS.{CCCC}.{level}.{IIIII}.{Type}",
		CommandExchange: "X.OBS_CTL",
		CommandKey:      "R.OBS_CTL.{CCCC}.{level}.{IIIII}.{Type}",
	}
}

// Validate implements plugins.InputConfig.
func (c *Config) Validate() error {
	errs := []error{c.AMQP.Validate()}
	if c.Queue == "" {
		errs = append(errs, errors.New(`queue: required, such as "Q.OBS.BABJ.CIMISS"`))
	}
	for _, setting := range [][2]string{{"queue", c.Queue}, {"command_exchange", c.CommandExchange}, {"command_key", c.CommandKey}} {
		if len(setting[1]) > broker.MaxAMQPName {
			errs = append(errs, fmt.Errorf("%s: longer than AMQP's %d bytes", setting[0], broker.MaxAMQPName))
		}
	}
	for _, setting := range [][2]string{{"routing_key", c.RoutingKey}, {"command_key", c.CommandKey}} {
		if _, err := plugins.ParseTemplate(setting[1]); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", setting[0], err))
		}
	}
	return errors.Join(errs...)
}

// Check logs in to each broker and looks at the queue, when live. It takes no message.
func (c *Config) Check(ctx context.Context, env plugins.Env, live bool) (notes []string, err error) {
	if err := c.CheckFiles(); err != nil || !live {
		return nil, err
	}
	var errs []error
	for endpoint, address := range c.Addresses() {
		var note string
		conn, err := c.dial(ctx, endpoint, len(c.URLs)-endpoint, env.Name+" check", func(conn *broker.AMQPConn) (err error) {
			note, err = c.describeQueue(conn)
			return err
		})
		if err != nil {
			errs = append(errs, fmt.Errorf("urls: %s: %w", address.Name, err))
			continue
		}
		conn.Close()
		notes = append(notes, address.Name+": "+note)
	}
	return notes, errors.Join(errs...)
}

func (c *Config) describeQueue(conn *broker.AMQPConn) (string, error) {
	var queue amqp091.Queue
	ch, err := conn.Probe(func(ch *amqp091.Channel) (err error) {
		queue, err = ch.QueueDeclarePassive(c.Queue, true, false, false, false, nil)
		return err
	})
	if err == nil {
		err = c.tryReading(conn, ch)
	}
	if err != nil {
		return "", c.explainQueue(conn, err)
	}
	if queue.Name == "" {
		return "logged in; the broker does not tell this user about queue " + c.Queue, nil
	}
	return fmt.Sprintf("logged in; in queue %s, messages waiting: %d; readers: %d", c.Queue, queue.Messages, queue.Consumers), nil
}

// tryReading finds out whether this user may read the queue, without being given a message. It subscribes with an
// invalid argument, which RabbitMQ looks at only after it has checked the permission and found the queue.
func (c *Config) tryReading(conn *broker.AMQPConn, ch *amqp091.Channel) error {
	err := ch.Qos(1, 0, false)
	if err == nil {
		_, err = ch.Consume(c.Queue, "", false, false, false, false, amqp091.Table{"x-priority": "only a check"})
	}
	if err == nil || broker.HasAMQPCode(conn.Explain(err), amqp091.PreconditionFailed) {
		return nil
	}
	return err
}

func (c *Config) explainQueue(conn *broker.AMQPConn, err error) error {
	switch err = conn.Explain(err); {
	case broker.HasAMQPCode(err, amqp091.NotFound):
		return fmt.Errorf("cannot read the queue %s: correct its name, or have the centre declare it (%w)", c.Queue, err)
	case broker.HasAMQPCode(err, amqp091.AccessRefused):
		return fmt.Errorf("cannot read the queue %s: check this user's read permission (%w)", c.Queue, err)
	}
	return fmt.Errorf("cannot read the queue %s: %w", c.Queue, err)
}
