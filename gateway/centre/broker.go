package centre

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// stepTimeout bounds each step of talking to the broker.
const stepTimeout = 30 * time.Second

// Broker is how to reach the national broker.
type Broker struct {
	URL string
	plugins.Login
	plugins.TLS
	Names
}

// parseURL reads the national broker's URL, which may carry a shovel's options. Its errors never repeat the
// text, which may hold a password.
func parseURL(text string) (u *url.URL, vhost string, err error) {
	if strings.Contains(text, "@") {
		return nil, "", errors.New("the broker's URL must not hold a user or password, which others could read on the command line")
	}
	u, urlErr := url.Parse(text)
	uri, uriErr := amqp.ParseURI(text)
	if urlErr != nil || uriErr != nil || u.Hostname() == "" {
		return nil, "", errors.New("the broker's URL must look like amqps://mq.example:5671/BABJ, where BABJ is the virtual host")
	}
	u.Path, u.RawPath = "/"+uri.Vhost, "/"+url.PathEscape(uri.Vhost) // a shovel reads a bare slash as the empty name
	return u, uri.Vhost, nil
}

// subscription is a queue of a tool's own. It gets copies of bulletins, and so takes none from any other consumer.
// It outlasts a connection, so that nothing is missed while there is none.
type subscription struct {
	id      string
	keys    []string      // none if the queue must exist already
	bundles bool          // it takes those too, where the network has them
	life    time.Duration // the broker deletes the queue once nobody has read it for so long
	limit   plugins.Size  // beyond this the oldest messages go; 0 is no limit
}

var errNoQueue = errors.New("the queue is gone")

// listener is a connection that reads a subscription. Its deliveries must be acknowledged.
type listener struct {
	conn       *broker.AMQPConn
	channel    *amqp.Channel
	closed     chan *amqp.Error
	deliveries <-chan amqp.Delivery

	queue   string
	existed bool
	waiting int // the messages that the queue had already
}

func (b Broker) listen(ctx context.Context, s subscription) (*listener, error) {
	u, _, urlErr := parseURL(b.URL)
	settings := broker.AMQP{Login: b.Login, TLS: b.TLS, Heartbeat: plugins.Duration(10 * time.Second)}
	if err := errors.Join(urlErr, b.TLS.Validate(), b.validate(), settings.CheckFiles()); err != nil {
		return nil, err
	}
	u.RawQuery, u.Fragment = "", "" // These are options for a shovel.
	settings.URLs = []string{u.String()}
	dialling, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	conn, err := settings.Dial(dialling, 0, "stationgate centre", func(*broker.AMQPConn) error { return nil })
	if err != nil {
		return nil, fmt.Errorf("connect to %s as %s: %w", b.URL, b.Username, err)
	}
	l := &listener{conn: conn, queue: b.privateQueues() + s.id}
	if err := l.within(ctx, func() error { return l.subscribe(b.Names, s) }); err != nil {
		conn.Close()
		return nil, err
	}
	return l, nil
}

// within runs calls that the library gives no deadline, and ends them by closing the socket if they take too
// long.
func (l *listener) within(ctx context.Context, calls func() error) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, l.conn.Abort)()
	err := calls()
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("the broker did not answer, and may be short of memory or disk: %w", ctx.Err())
	}
	return err
}

// exists runs a call on a channel of its own, which the broker closes if it lacks what the call names.
func (l *listener) exists(call func(*amqp.Channel) error) (bool, error) {
	channel, err := l.conn.Channel()
	if err == nil {
		err = call(channel)
	}
	if said, ok := errors.AsType[*amqp.Error](err); ok && (said.Code == amqp.NotFound || said.Code == amqp.AccessRefused) {
		return false, nil
	}
	return err == nil, err
}

func (l *listener) subscribe(names Names, s subscription) (err error) {
	const durable = true
	l.existed, err = l.exists(func(channel *amqp.Channel) error {
		queue, err := channel.QueueDeclarePassive(l.queue, durable, false, false, false, nil)
		l.waiting = queue.Messages
		return err
	})
	if err != nil {
		return err
	}
	if !l.existed && len(s.keys) == 0 {
		return errNoQueue
	}
	if l.channel, err = l.conn.Channel(); err != nil {
		return err
	}
	l.closed = l.channel.NotifyClose(make(chan *amqp.Error, 1))
	if !l.existed {
		arguments := amqp.Table{"x-queue-type": "classic", "x-expires": s.life.Milliseconds()}
		if s.limit > 0 {
			arguments["x-max-length-bytes"] = int64(s.limit)
		}
		if _, err := l.channel.QueueDeclare(l.queue, durable, false, false, false, arguments); err != nil {
			return fmt.Errorf("make a queue to listen on: %w", err)
		}
	}
	for _, key := range s.keys {
		if err := l.channel.QueueBind(l.queue, key, names.Up, false, nil); err != nil {
			return fmt.Errorf("listen to %s: %w", names.Up, err)
		}
		if s.bundles {
			_, err := l.exists(func(channel *amqp.Channel) error {
				return channel.QueueBind(l.queue, key, names.bundleExchange(), false, nil)
			})
			if err != nil {
				return fmt.Errorf("listen to %s: %w", names.bundleExchange(), err)
			}
		}
	}
	l.deliveries, err = l.channel.Consume(l.queue, "", false, false, false, false, nil)
	return err
}

// deleteQueue ends the subscription. If it fails, the queue expires by itself.
func (l *listener) deleteQueue() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_ = l.within(ctx, func() error {
		_, err := l.channel.QueueDelete(l.queue, false, false, false)
		return err
	})
}

// lost says why the deliveries ended.
func (l *listener) lost() error {
	select {
	case reason := <-l.closed:
		if reason != nil {
			return fmt.Errorf("lost the broker: %w", reason)
		}
	default:
	}
	return errors.New("lost the broker")
}

func (l *listener) close() {
	go func() {
		for range l.deliveries { // the library closes only once they are taken
		}
	}()
	l.conn.Close()
}

func header(headers amqp.Table, f plugins.Field) string {
	value, _ := headers[f.String()].(string)
	return value
}
