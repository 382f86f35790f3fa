package http

import (
	"context"
	"sync"

	"stationgate/plugins"
)

// A sink has one request under way for each stream, since requests side by side can arrive in any
// order. A slow or refused stream holds up no other.
type sink struct {
	endpoint *endpoint
	monitor  plugins.Monitor
	slots    *slots
	closed   context.Context
	close    context.CancelFunc
	workers  sync.WaitGroup

	mu      sync.Mutex
	streams map[streamID][]job // those with work; the first job of each is under way
	broken  error
}

type streamID struct{ station, kind string }

type job struct {
	envelope *plugins.Envelope
	index    int
	answer   plugins.Answer
}

// Open makes sure that the endpoint takes connections, so that the gateway does not return to a dead one.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	endpoint, err := newEndpoint(c, c.URLs[env.Endpoint], env.Monitor)
	if err != nil {
		return nil, err
	}
	if err := endpoint.probe(ctx); err != nil {
		return nil, err
	}
	s := &sink{endpoint: endpoint, monitor: env.Monitor, slots: newSlots(c.Connections), streams: map[streamID][]job{}}
	s.closed, s.close = context.WithCancel(context.Background())
	return s, nil
}

func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken != nil {
		return s.broken
	}
	for i := range batch {
		e := &batch[i]
		id := streamID{e.Get(plugins.IIIII), e.Kind}
		if s.streams[id] = append(s.streams[id], job{e, i, answer}); len(s.streams[id]) == 1 {
			s.workers.Go(func() { s.drain(ctx, id, e) })
		}
	}
	return nil
}

func (s *sink) drain(ctx context.Context, id streamID, next *plugins.Envelope) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.closed, cancel)()
	for next != nil {
		err := s.slots.do(ctx, func(ctx context.Context) error {
			if next.Withdrawn() {
				return plugins.ErrWithdrawn
			}
			return s.endpoint.deliver(ctx, next)
		})
		if plugins.RefusedTLS(err) { // Under TLS 1.3, only a request shows that the client's certificate was refused.
			s.monitor.Fail(plugins.Later(err))
		}
		next = s.settle(id, err)
	}
}

// settle answers for the first of a stream, and returns the one to send next, if any.
func (s *sink) settle(id streamID, err error) *plugins.Envelope {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue, n := s.streams[id], 1
	if err != nil && plugins.AsRefusal(err) == nil {
		n, s.broken = len(queue), err
	}
	for _, j := range queue[:n] {
		j.answer(j.index, err)
	}
	clear(queue[:n])
	if s.streams[id] = queue[n:]; len(queue) > n {
		return queue[n].envelope
	}
	delete(s.streams, id)
	return nil
}

func (s *sink) Close() error {
	s.close()
	s.workers.Wait()
	s.endpoint.modern.CloseIdleConnections()
	s.endpoint.older.CloseIdleConnections()
	return nil
}
