package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

const (
	// prefetch is how many messages the broker sends ahead of the acknowledgements. It is several batches,
	// so that the next arrives while one is synced.
	prefetch   = 4096
	batchCount = prefetch / 4
)

// input is a subscription to the queue at one broker.
type input struct {
	config     *Config
	name       string
	endpoint   int
	conn       *broker.AMQPConn
	channel    *amqp091.Channel
	closed     chan *amqp091.Error
	deliveries <-chan amqp091.Delivery
	pending    pending
}

// Open subscribes at the first broker in urls that lets it.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Input, error) {
	var errs []error
	for endpoint, address := range c.Addresses() {
		in := &input{config: c, name: env.Name, endpoint: endpoint}
		_, err := c.dial(ctx, endpoint, len(c.URLs)-endpoint, env.Name, in.subscribe)
		if err == nil {
			return in, nil
		}
		errs = append(errs, fmt.Errorf("%s: %w", address.Name, err))
	}
	return nil, errors.Join(errs...)
}

// dial gives one broker an equal share of the time that is left, so that a silent one cannot use up that of the others.
func (c *Config) dial(ctx context.Context, endpoint, shares int, purpose string, prepare func(*broker.AMQPConn) error) (*broker.AMQPConn, error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/time.Duration(shares))
		defer cancel()
	}
	return c.Dial(ctx, endpoint, "stationgate receiver "+purpose, prepare)
}

func (in *input) subscribe(conn *broker.AMQPConn) (err error) {
	in.conn = conn
	if in.channel, err = conn.Channel(); err == nil {
		in.closed = in.channel.NotifyClose(make(chan *amqp091.Error, 1))
		err = in.channel.Qos(prefetch, 0, false)
	}
	if err == nil {
		in.deliveries, err = in.channel.Consume(in.config.Queue, "", false, false, false, false, nil)
	}
	if err != nil {
		return in.config.explainQueue(conn, err)
	}
	return nil
}

// delivery is a message, and the tag that acknowledges it.
type delivery struct {
	plugins.Message
	tag  uint64
	size int
}

// Run implements plugins.Input. Whatever arrives while one batch is synced makes up the next.
func (in *input) Run(ctx context.Context, intake plugins.Intake) error {
	messages, ok := intake.(plugins.MessageIntake)
	if !ok {
		return plugins.ErrUnsupported
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in.pending.freed = make(chan struct{}, 1)
	in.conn.AfterRead(func() { in.pending.waitForRoom(ctx) })
	waiting := make(chan delivery, prefetch)
	go in.read(ctx, waiting)
	var batch []plugins.Message
	for {
		var last delivery
		select {
		case <-ctx.Done():
			return nil
		case last, ok = <-waiting:
		}
		if !ok {
			return in.whyEnded()
		}
		batch = append(batch[:0], last.Message)
		size := last.size
		for range min(len(waiting), batchCount-1) {
			last = <-waiting
			batch, size = append(batch, last.Message), size+last.size
		}
		if err := messages.AcceptMessages(ctx, batch); err != nil {
			return err
		}
		clear(batch)
		in.pending.free(size)
		const multiple = true
		if err := in.channel.Ack(last.tag, multiple); err != nil {
			return in.whyEnded()
		}
	}
}

// read converts deliveries until the subscription ends. After ctx has ended it discards them, since the library
// cannot close before they are taken. The broker delivers them again.
func (in *input) read(ctx context.Context, waiting chan<- delivery) {
	defer close(waiting)
	for d := range in.deliveries {
		if ctx.Err() != nil {
			continue
		}
		m := plugins.Message{
			Headers: broker.AMQPHeaders(d.Headers), Body: d.Body, Encoding: d.ContentEncoding,
			Key: d.RoutingKey, From: broker.AddressIn(d.RoutingKey, in.config.RoutingKey),
		}
		size := len(m.Body)
		for _, h := range m.Headers {
			size += len(h.Name) + len(h.Value)
		}
		in.pending.bytes.Add(int64(size))
		select {
		case waiting <- delivery{m, d.DeliveryTag, size}:
		case <-ctx.Done():
		}
	}
}

func (in *input) whyEnded() error {
	select {
	case said := <-in.closed:
		return in.conn.Explain(cmp.Or(said, amqp091.ErrClosed))
	default:
		if in.channel.IsClosed() {
			return in.conn.Explain(amqp091.ErrClosed)
		}
		return fmt.Errorf("the broker stopped delivering from %s: the queue was deleted, or its node is down", in.config.Queue)
	}
}

// Close implements plugins.Input.
func (in *input) Close() error {
	in.conn.Close()
	return nil
}
