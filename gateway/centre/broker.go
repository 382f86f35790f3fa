package centre

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/google/uuid"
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

// listener is a connection with a queue of its own, which ends with it. It gets copies of
// bulletins, and so takes none from any other consumer.
type listener struct {
	conn       *broker.AMQPConn
	channel    *amqp.Channel
	closed     chan *amqp.Error
	deliveries <-chan amqp.Delivery
}

func (b Broker) listen(ctx context.Context, keys []string) (*listener, error) {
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
	l := &listener{conn: conn}
	if err := l.within(ctx, func() error { return l.subscribe(b.Names, keys) }); err != nil {
		conn.Abort()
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

func (l *listener) subscribe(names Names, keys []string) (err error) {
	if l.channel, err = l.conn.Channel(); err != nil {
		return err
	}
	l.closed = l.channel.NotifyClose(make(chan *amqp.Error, 1))
	queue := names.privateQueues() + uuid.NewString()
	const durable, autoDelete, exclusive, autoAck = false, true, true, true
	if _, err := l.channel.QueueDeclare(queue, durable, autoDelete, exclusive, false, nil); err != nil {
		return fmt.Errorf("make a queue to listen on: %w", err)
	}
	for _, key := range keys {
		if err := l.channel.QueueBind(queue, key, names.Up, false, nil); err != nil {
			return fmt.Errorf("listen to %s: %w", names.Up, err)
		}
	}
	l.deliveries, err = l.channel.Consume(queue, "", autoAck, exclusive, false, false, nil)
	return err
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
