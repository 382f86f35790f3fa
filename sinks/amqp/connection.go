package amqp

import (
	"context"
	"fmt"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// countSent counts the bytes of messages, headers and framing included.
const countSent = "sent_bytes"

// connection is a login at the broker, on which bulletins are published.
type connection struct {
	*broker.AMQPConn
	owner    *stream // nil for the shared connection
	channels []*channel
	unsent   []*pending // those that have a channel, and are not published yet
	wake     chan struct{}
	close    context.CancelFunc
}

// dialTime is how long a further connection may take to open.
func (c *Config) dialTime() time.Duration { return min(2*c.Heartbeat.Std(), time.Minute) }

// dial logs in to the endpoint that env names, and then calls prepare. ctx bounds both.
func (c *Config) dial(ctx context.Context, env plugins.Env, purpose string, prepare func(*broker.AMQPConn) error) (*broker.AMQPConn, error) {
	return c.Metered(env.Monitor).Dial(ctx, env.Endpoint, "stationgate "+env.Station.ID+" "+purpose, prepare)
}

// findExchange returns a channel, if the exchange for bundles, or else that for single bulletins, exists.
func (c *Config) findExchange(conn *broker.AMQPConn, bundles bool) (*amqp091.Channel, error) {
	ch, err := conn.Probe(func(ch *amqp091.Channel) error {
		if c.Exchange == "" { // the default exchange always exists, and may not be declared
			return nil
		}
		return ch.ExchangeDeclarePassive(c.exchangeFor(bundles), amqp091.ExchangeTopic, true, false, false, false, nil)
	})
	if missing := broker.HasAMQPCode(err, amqp091.NotFound); missing && bundles {
		err = fmt.Errorf("%w; have the centre set the network up for bundles, or remove the setting bundle", err)
	} else if missing {
		err = fmt.Errorf("%w; declare it there, or correct the setting exchange", err)
	}
	return ch, err
}

// connect adds a connection with one channel: that of a single stream, or the shared one if owner is nil.
func (s *sink) connect(ctx context.Context, owner *stream) error {
	conn := &connection{owner: owner, wake: make(chan struct{}, 1)}
	var first *channel
	_, err := s.config.dial(ctx, s.env, "bulletins", func(dialled *broker.AMQPConn) error {
		conn.AMQPConn = dialled
		opened, err := s.config.findExchange(dialled, s.env.Bundle)
		if err == nil {
			first, err = newChannel(conn, opened)
		}
		return err
	})
	if err != nil {
		return err
	}
	conn.CountHeld(func(n int) { s.env.Count(countSent, n) })
	conn.AfterRead(func() { s.collect(conn) })
	blocks := conn.NotifyBlocked(make(chan amqp091.Blocking, 1))
	life, end := context.WithCancel(s.ctx)
	conn.close = end
	s.routines.Go(func() { s.publishAll(life, conn) })
	s.routines.Go(func() {
		defer context.AfterFunc(life, conn.Close)() // A publish ignores contexts; this closes the socket under it.
		for block := range blocks {                 // until the connection ends
			s.reportBlock(block)
		}
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.connections = append(s.connections, conn); owner == nil {
		s.shared = conn
	} else {
		owner.own = conn
	}
	first.used = time.Now()
	s.use(first)
	return nil
}

// maxChannels returns how many channels may carry bulletins. One is left for roundTrip.
func (conn *connection) maxChannels() int {
	return max(min(int(conn.Config.ChannelMax)-1, maxChannels), 1)
}

// publishAll publishes what the connection's channels are given, until ctx ends.
func (s *sink) publishAll(ctx context.Context, conn *connection) {
	const mandatory, immediate = true, false
	headers := amqp091.Table{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-conn.wake:
		}
		conn.Hold()
		s.mu.Lock()
		for len(conn.unsent) > 0 && ctx.Err() == nil {
			m := conn.unsent[0]
			if conn.unsent[0], conn.unsent = nil, conn.unsent[1:]; !m.answered && m.envelope.Withdrawn() {
				m.finish(plugins.ErrWithdrawn)
			}
			if m.answered {
				continue
			}
			publishing := message(m.envelope, headers)
			s.mu.Unlock()
			// An error here always comes with a closed channel, whose cause says more.
			confirm, _ := m.channel.PublishWithDeferredConfirm(s.config.exchangeFor(m.envelope.Bundle), m.key, mandatory, immediate, publishing)
			s.mu.Lock()
			m.confirm = confirm
		}
		s.mu.Unlock()
		conn.Release()
		s.collect(conn) // Some may have been withdrawn, or confirmed before their confirm was noted.
	}
}
