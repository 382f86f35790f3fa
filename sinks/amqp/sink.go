package amqp

import (
	"context"
	"errors"
	"sync"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
)

// sink is an open connection to one broker. Send only queues bulletins: streams.go gives each a channel,
// connection.go publishes it, and channel.go answers for it.
type sink struct {
	config *Config
	env    plugins.Env
	key    name

	ctx      context.Context // ends, with the reason, when the sink breaks or is closed
	cancel   context.CancelCauseFunc
	routines sync.WaitGroup
	started  sync.Once
	busy     chan struct{} // wakes watch

	mu          sync.Mutex // guards the rest, and all streams and channels. It is never held while the broker is awaited.
	shared      *connection
	connections []*connection // shared, and those of single streams
	dialled     int           // connections of single streams that are open, being opened, or were refused
	opening     int           // channels that are being opened on shared
	streams     map[streamID]*stream
	waiting     []*stream // those with bulletins that have no channel yet
	rechecking  bool      // a timer will call assign
	limits      limits
	blocked     bool // the broker has said that it reads no more
	confirmed   bool // it has confirmed a bulletin
}

// Open implements plugins.SinkConfig.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	key, err := parseName(c.RoutingKey)
	if err != nil {
		return nil, err
	}
	s := &sink{config: c, env: env, key: key, busy: make(chan struct{}, 1), streams: map[streamID]*stream{}}
	s.limits.permitted = map[string]bool{}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	if err := s.connect(ctx, nil); err != nil {
		s.cancel(err)
		return nil, err
	}
	s.routines.Go(s.watch)
	return s, nil
}

// Send implements plugins.Sink.
func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	s.started.Do(func() {
		stop := context.AfterFunc(ctx, func() { s.cancel(context.Cause(ctx)) })
		context.AfterFunc(s.ctx, func() { stop() })
	})
	queue := make([]pending, len(batch))
	for i := range batch {
		queue[i] = pending{envelope: &batch[i], key: s.key.expand(&batch[i]), index: i, answer: answer}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range queue {
		s.enqueue(&queue[i])
	}
	s.assign()
	plugins.Wake(s.busy)
	return context.Cause(s.ctx)
}

// fail ends the sink, and tells the gateway why.
func (s *sink) fail(err error) {
	if s.ctx.Err() == nil {
		s.cancel(err)
		s.env.Fail(err)
	}
}

const alarmBlocked = "blocked"

func (s *sink) reportBlock(block amqp091.Blocking) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.blocked = block.Active; !block.Active {
		s.env.Clear(alarmBlocked)
		return
	}
	s.env.Critical(alarmBlocked, "the broker has blocked publishing: "+block.Reason,
		"free memory or disk space on the broker; bulletins wait in the spool")
}

// Close implements plugins.Sink.
func (s *sink) Close() error {
	s.mu.Lock() // Once the lock is free again, nothing starts another goroutine.
	s.cancel(errors.New("the sink is closed"))
	s.mu.Unlock()
	s.routines.Wait()
	return nil
}
