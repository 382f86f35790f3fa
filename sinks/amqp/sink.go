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

	life     context.Context // ends, with the reason, when the sink breaks or is closed
	end      context.CancelCauseFunc
	closing  atomic.Bool
	conn     atomic.Pointer[connection]
	routines sync.WaitGroup

	turn   sync.Mutex // held while publishing, and guards what follows
	lane   *lane      // nil once the sink has broken
	limits limits
}

var errClosed = errors.New("the sink is closed")

// Open implements plugins.SinkConfig.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	key, err := parseName(c.RoutingKey)
	if err != nil {
		return nil, err
	}
	s := &sink{config: c, env: env, key: key}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.turn.Lock()
	defer s.turn.Unlock()
	if err := s.connect(ctx); err != nil {
		s.end(err)
		return nil, err
	}
	return s, nil
}

func (s *sink) connect(ctx context.Context) error {
	var l *lane
	conn, err := s.config.connect(ctx, s.env, "bulletins", func(conn *connection) error {
		ch, err := conn.findExchange(s.config.Exchange)
		if err == nil {
			l, err = newLane(conn, ch, s.config.Exchange)
		}
		return err
	})
	if err != nil {
		return err
	}
	s.conn.Store(conn)
	blocks := conn.NotifyBlocked(make(chan amqp091.Blocking, 1))
	s.routines.Go(func() {
		defer context.AfterFunc(s.life, conn.abort)()
		for block := range blocks { // until the connection ends
			s.showBlock(conn, block)
		}
	})
	s.use(l)
	return nil
}

// use makes l the lane that bulletins take.
func (s *sink) use(l *lane) {
	s.lane = l
	s.routines.Go(func() { l.settle(func() { s.showFlow(l.conn) }) })
	s.routines.Go(func() {
		_ = l.cause() // waits for the channel to close, which pump then deals with
		s.turn.Lock()
		defer s.turn.Unlock()
		s.pump(nil)
	})
}

// Send implements plugins.Sink.
func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	// A publish ignores contexts; ending the sink closes the socket under it.
	defer context.AfterFunc(ctx, func() { s.end(context.Cause(ctx)) })()
	flights, queue := make([]flight, len(batch)), make([]*flight, len(batch))
	for i := range batch {
		flights[i] = flight{envelope: &batch[i], key: s.key.expand(&batch[i]), index: i, answer: answer}
		queue[i] = &flights[i]
	}
	s.turn.Lock()
	defer s.turn.Unlock()
	s.pump(queue)
	return context.Cause(s.life)
}

// pump publishes the queue in order. If the broker has closed the channel over one bulletin, the others
// that were in flight go again first.
func (s *sink) pump(queue []*flight) {
	// An operator may permit a key at any time, so the next call asks the broker again.
	defer func() { s.limits.forbidden = nil }()
	for s.lane != nil {
		switch {
		case s.lane.channel.IsClosed():
			queue = append(s.replaceLane(), queue...)
		case len(queue) == 0:
			s.lane.conn.socket.uncork()
			return
		case s.offer(queue[0]):
			queue = queue[1:]
		}
	}
}

// offer publishes or refuses a bulletin, unless the channel closes before its turn.
func (s *sink) offer(f *flight) (done bool) {
	if refusal := s.refusal(f); refusal != nil {
		f.answer(f.index, refusal)
		return true
	}
	if !s.limits.doubts(f.key) {
		s.lane.publish(f)
		return true
	}
	// Sent alone, it can take no other bulletin down with it.
	if !s.lane.drain() {
		return false
	}
	if s.lane.publish(f); s.lane.drain() {
		s.limits.trust(f.key)
	}
	return true
}

// replaceLane follows a closed channel with a new one, and returns what must be sent again.
// If the cause does not lie in a single bulletin, the sink is broken.
func (s *sink) replaceLane() []*flight {
	old := s.lane
	s.lane = nil
	old.drain()
	close(old.flights)

	if s.closing.Load() {
		return nil
	}
	err := old.cause()
	if s.life.Err() == nil && s.limits.learn(err, old.cutOff) {
		if err = s.reopen(old); err == nil {
			return old.cutOff
		}
	}
	if s.life.Err() == nil && !s.closing.Load() {
		s.end(err)
		s.env.Fail(err)
	}
	return nil
}

func (s *sink) reopen(old *lane) error {
	ctx, cancel := context.WithTimeout(s.life, old.conn.socket.wire.patience)
	defer cancel()
	// The library can slip a publish in behind its acknowledgement of the close, and the broker answers
	// that by closing the connection. So the connection is kept only if nothing followed the culprit.
	if len(old.cutOff) > 1 {
		old.conn.close()
		return s.connect(ctx)
	}
	defer context.AfterFunc(ctx, old.conn.abort)()
	ch, err := old.conn.Channel()
	if err != nil {
		return old.conn.cause(err)
	}
	l, err := newLane(old.conn, ch, old.exchange)
	if err == nil {
		s.use(l)
	}
	return err
}

const alarmBlocked = "blocked"

func (s *sink) showBlock(conn *connection, block amqp091.Blocking) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.blocked = block.Active; !block.Active {
		s.env.Clear(alarmBlocked)
		return
	}
	s.env.Alarm(alarmBlocked, "the broker has blocked publishing: "+block.Reason,
		"free memory or disk space on the broker; bulletins wait in the spool")
}

// showFlow clears the alarm of an earlier connection, which never heard that the block had ended.
func (s *sink) showFlow(conn *connection) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if !conn.blocked {
		s.env.Clear(alarmBlocked)
	}
}

// Close implements plugins.Sink.
func (s *sink) Close() error {
	s.closing.Store(true)
	s.conn.Load().close()
	s.end(errClosed)
	s.routines.Wait()
	return nil
}
