package amqp

import (
	"cmp"
	"context"
	"fmt"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// Receive implements plugins.CommandSource. It has a connection of its own, since a broker that blocks
// a publisher stops reading its acknowledgements too.
func (s *sink) Receive(ctx context.Context, take func(plugins.Command) error) error {
	queue, err := s.config.commandQueue(s.env.Station)
	if err != nil {
		return err
	}
	opening, cancel := context.WithTimeout(ctx, s.config.dialTime())
	defer cancel()
	var (
		deliveries <-chan amqp091.Delivery
		closed     chan *amqp091.Error
	)
	conn, err := s.config.dial(opening, s.env, "commands", func(conn *broker.AMQPConn) error {
		ch, err := conn.Channel()
		if err == nil {
			closed = ch.NotifyClose(make(chan *amqp091.Error, 1))
			err = ch.Qos(1, 0, false) // the rest wait at the broker, however many and however large
		}
		if err == nil {
			deliveries, err = ch.Consume(queue, "", false, false, false, false, nil)
		}
		if err != nil {
			return fmt.Errorf("cannot read the command queue %s: %w", queue, conn.Explain(err))
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()

	for d := range deliveries {
		if err := take(command(d, s.config.CommandKey)); err != nil {
			return err
		}
		_ = d.Ack(false) // if it is lost, the command comes again, and the journal knows it
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case said := <-closed:
		return conn.Explain(cmp.Or(said, amqp091.ErrClosed))
	default:
		return fmt.Errorf("the broker ended the subscription to %s: the queue was deleted, or its node is down", queue)
	}
}

// command reads a message from any AMQP client, which may give a number or a time where CTS2.0 has text.
func command(d amqp091.Delivery, keyTemplate string) plugins.Command {
	headers := make(map[string]string, len(d.Headers)+1)
	for name, value := range d.Headers {
		switch value := value.(type) {
		case nil, amqp091.Table, []any: // such as a shovel's notes
		case []byte:
			headers[name] = string(value)
		case time.Time:
			headers[name] = value.UTC().Format(plugins.TimeLayout)
		default:
			headers[name] = fmt.Sprint(value)
		}
	}
	if uuid := plugins.UUID.String(); headers[uuid] == "" && d.MessageId != "" {
		headers[uuid] = d.MessageId
	}
	return plugins.Command{
		Body:    d.Body[:min(len(d.Body), plugins.MaxCommand+1)],
		Headers: headers,
		Station: stationIn(d.RoutingKey, keyTemplate),
		Origin:  d.UserId, // the broker checks it against the sender's login
	}
}
