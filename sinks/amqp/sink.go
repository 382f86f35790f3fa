package amqp

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
)

// sink is an open connection to one broker.
type sink struct {
	config *Config
	env    plugins.Env
	key    name

	ctx      context.Context // ends, with the reason, when the sink breaks or is closed
	cancel   context.CancelCauseFunc
	closing  atomic.Bool
	conn     atomic.Pointer[connection]
	routines sync.WaitGroup

	publishing sync.Mutex // guards the fields below
	publisher  *publisher // nil once the sink has broken
	limits     limits
}

var errClosed = errors.New("the sink is closed")

// Open implements plugins.SinkConfig.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	key, err := parseName(c.RoutingKey)
	if err != nil {
		return nil, err
	}
	s := &sink{config: c, env: env, key: key}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.publishing.Lock()
	defer s.publishing.Unlock()
	if err := s.connect(ctx); err != nil {
		s.cancel(err)
		return nil, err
	}
	return s, nil
}

func (s *sink) connect(ctx context.Context) error {
	var p *publisher
	conn, err := s.config.connect(ctx, s.env, "bulletins", func(conn *connection) error {
		ch, err := conn.findExchange(s.config.Exchange)
		if err == nil {
			p, err = newPublisher(conn, ch, s.config.Exchange)
		}
		return err
	})
	if err != nil {
		return err
	}
	s.conn.Store(conn)
	blocks := conn.NotifyBlocked(make(chan amqp091.Blocking, 1))
	s.routines.Go(func() {
		defer context.AfterFunc(s.ctx, conn.Abort)()
		for block := range blocks { // until the connection ends
			s.reportBlock(conn, block)
		}
	})
	s.use(p)
	return nil
}

// use makes p the publisher for further bulletins, and starts its goroutines.
func (s *sink) use(p *publisher) {
	s.publisher = p
	s.routines.Go(func() { p.answerAll(func() { s.clearBlock(p.conn) }) })
	s.routines.Go(func() {
		_ = p.cause() // Once the channel has closed, publishAll replaces it.
		s.publishing.Lock()
		defer s.publishing.Unlock()
		s.publishAll(nil)
	})
}

// Send implements plugins.Sink.
func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	// A publish ignores contexts; ending the sink closes the socket under it.
	defer context.AfterFunc(ctx, func() { s.cancel(context.Cause(ctx)) })()
	queue := make([]*pending, len(batch))
	for i := range batch {
		queue[i] = &pending{envelope: &batch[i], key: s.key.expand(&batch[i]), index: i, answer: answer}
	}
	s.publishing.Lock()
	defer s.publishing.Unlock()
	s.publishAll(queue)
	return context.Cause(s.ctx)
}

// publishAll publishes the queue in order. If the broker has closed the channel because of one bulletin, the
// others that were unconfirmed are published again first.
func (s *sink) publishAll(queue []*pending) {
	// An operator may permit a key at any time, so the next call asks the broker again.
	defer func() { s.limits.forbidden = nil }()
	for s.publisher != nil {
		switch {
		case s.publisher.channel.IsClosed():
			queue = append(s.replacePublisher(), queue...)
		case len(queue) == 0:
			s.publisher.conn.Release()
			return
		case s.publishOne(queue[0]):
			queue = queue[1:]
		}
	}
}

// publishOne publishes or refuses a bulletin, unless the channel closes before its turn.
func (s *sink) publishOne(m *pending) (done bool) {
	if refusal := s.refusal(m); refusal != nil {
		m.answer(m.index, refusal)
		return true
	}
	if !s.limits.untried(m.key) {
		s.publisher.publish(m)
		return true
	}
	// Send it alone, so that no other bulletin has to be repeated if the broker closes the channel.
	if !s.publisher.drain() {
		return false
	}
	if s.publisher.publish(m); s.publisher.drain() {
		s.limits.permit(m.key)
	}
	return true
}

// replacePublisher opens a new channel in place of a closed one, and returns what must be sent again. If no
// single bulletin caused the closing, it fails the sink instead.
func (s *sink) replacePublisher() []*pending {
	old := s.publisher
	s.publisher = nil
	old.drain()
	close(old.unconfirmed)

	if s.closing.Load() {
		return nil
	}
	err := old.cause()
	if s.ctx.Err() == nil && s.limits.learn(err, old.unanswered) {
		if err = s.reopen(old); err == nil {
			return old.unanswered
		}
	}
	if s.ctx.Err() == nil && !s.closing.Load() {
		s.cancel(err)
		s.env.Fail(err)
	}
	return nil
}

func (s *sink) reopen(old *publisher) error {
	ctx, cancel := context.WithTimeout(s.ctx, 2*s.config.Heartbeat.Std())
	defer cancel()
	// The library can send one more publish after it has acknowledged the close, and the broker then closes the
	// connection. So the connection is kept only if nothing was published after the refused bulletin.
	if len(old.unanswered) > 1 {
		old.conn.Close()
		return s.connect(ctx)
	}
	defer context.AfterFunc(ctx, old.conn.Abort)()
	ch, err := old.conn.Channel()
	if err != nil {
		return old.conn.Explain(err)
	}
	p, err := newPublisher(old.conn, ch, old.exchange)
	if err == nil {
		s.use(p)
	}
	return err
}

const alarmBlocked = "blocked"

func (s *sink) reportBlock(conn *connection, block amqp091.Blocking) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.blocked = block.Active; !block.Active {
		s.env.Clear(alarmBlocked)
		return
	}
	s.env.Critical(alarmBlocked, "the broker has blocked publishing: "+block.Reason,
		"free memory or disk space on the broker; bulletins wait in the spool")
}

// clearBlock clears the alarm of an earlier connection, which never heard that the block had ended.
func (s *sink) clearBlock(conn *connection) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if !conn.blocked {
		s.env.Clear(alarmBlocked)
	}
}

// Close implements plugins.Sink.
func (s *sink) Close() error {
	s.closing.Store(true)
	s.conn.Load().Close()
	s.cancel(errClosed)
	s.routines.Wait()
	return nil
}
