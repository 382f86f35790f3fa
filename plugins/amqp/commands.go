package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// SendCommand implements plugins.CommandSender. It uses a connection of its own, since a broker that blocks a
// publisher stops reading its acknowledgements too.
func (in *input) SendCommand(ctx context.Context, to plugins.Address, headers []plugins.Header, line string) error {
	c := in.config
	template, err := plugins.ParseTemplate(c.CommandKey)
	if err != nil {
		return err
	}
	e := plugins.NewEnvelope("", nil)
	e.Level = cmp.Or(to.Level, "N")
	e.Set(plugins.CCCC, to.Province)
	e.Set(plugins.IIIII, to.Station)
	e.Set(plugins.Type, "CMD")
	key := template.Expand(&e, broker.SafeName)

	m := amqp091.Publishing{UserId: c.Username, DeliveryMode: amqp091.Persistent, ContentType: "text/plain", Body: []byte(line), Headers: amqp091.Table{}}
	for _, h := range headers {
		m.Headers[h.Name] = h.Value
	}
	m.MessageId, _ = m.Headers[plugins.UUID.String()].(string)
	conn, err := c.dial(ctx, in.endpoint, 1, in.name+" commands", func(conn *broker.AMQPConn) error { return publish(conn, c.CommandExchange, key, m) })
	if err != nil {
		return fmt.Errorf("publish to %s with the key %s: %w", c.CommandExchange, key, err)
	}
	conn.Close()
	return nil
}

// publish returns nil once the broker has stored the message in some queue.
func publish(conn *broker.AMQPConn, exchange, key string, m amqp091.Publishing) error {
	ch, err := conn.Channel()
	if err == nil {
		err = ch.Confirm(false)
	}
	if err != nil {
		return conn.Explain(err)
	}
	closed, returned := ch.NotifyClose(make(chan *amqp091.Error, 1)), ch.NotifyReturn(make(chan amqp091.Return, 1))
	const mandatory = true
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, mandatory, false, m)
	if err != nil {
		return conn.Explain(err)
	}
	switch stored := confirm.Wait(); {
	case len(returned) > 0: // The broker returns a message before it confirms it.
		return errors.New("the broker has no binding for this station")
	case stored:
		return nil
	case ch.IsClosed():
		return conn.Explain(cmp.Or(<-closed, amqp091.ErrClosed))
	}
	return errors.New("the broker refused to store it")
}
