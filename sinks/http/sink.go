package http

import (
	"context"
	"sync"
	"time"

	"stationgate/plugins"
)

// fenceTime covers the batches that the gateway chose before it heard of a refusal.
const fenceTime = time.Second

// A sink has one request under way for each stream, since requests side by side can arrive in any
// order. A slow or refused stream holds up no other.
type sink struct {
	endpoint *endpoint
	slots    chan struct{} // one for each request under way
	closed   context.Context
	close    context.CancelFunc
	workers  sync.WaitGroup

	mu      sync.Mutex
	streams map[streamID]*stream // those with work, or a fence
	broken  error
}

type streamID struct{ station, kind string }

type stream struct {
	queue []job // the first is under way
	// After a refusal, nothing may overtake the bulletin that was refused.
	refusal     error
	refusedUUID string
	refusedAt   time.Time
}

type job struct {
	envelope *plugins.Envelope
	index    int
	answer   plugins.Answer
}

// Open makes sure that the endpoint takes connections, so that the gateway does not return to a dead one.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	endpoint, err := newEndpoint(c, c.URLs[env.Endpoint])
	if err != nil {
		return nil, err
	}
	if err := endpoint.probe(ctx); err != nil {
		return nil, err
	}
	s := &sink{endpoint: endpoint, slots: make(chan struct{}, c.Connections), streams: map[streamID]*stream{}}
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
		st := s.streams[id]
		if st == nil {
			st = &stream{}
			s.streams[id] = st
		}
		if st.refusal != nil && e.Get(plugins.UUID) != st.refusedUUID && time.Since(st.refusedAt) < fenceTime {
			answer(i, st.refusal)
			continue
		}
		st.refusal, st.queue = nil, append(st.queue, job{e, i, answer})
		if len(st.queue) == 1 {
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
		s.slots <- struct{}{} // those who hold one give it up when ctx ends
		err := s.endpoint.deliver(ctx, next)
		<-s.slots
		next = s.settle(id, err)
	}
}

// settle answers for the first of a stream, and returns the one to send next, if any.
func (s *sink) settle(id streamID, err error) *plugins.Envelope {
	s.mu.Lock()
	defer s.mu.Unlock()
	st, n := s.streams[id], 1
	switch refusal := plugins.AsRefusal(err); {
	case err == nil || refusal != nil && refusal.Final:
	case refusal != nil:
		n, st.refusal, st.refusedUUID, st.refusedAt = len(st.queue), err, st.queue[0].envelope.Get(plugins.UUID), time.Now()
	default:
		n, s.broken = len(st.queue), err
	}
	for _, j := range st.queue[:n] {
		j.answer(j.index, err)
	}
	clear(st.queue[:n])
	if st.queue = st.queue[n:]; len(st.queue) > 0 {
		return st.queue[0].envelope
	}
	if st.refusal == nil {
		delete(s.streams, id)
	}
	return nil
}

func (s *sink) Close() error {
	s.close()
	s.workers.Wait()
	s.endpoint.transport.CloseIdleConnections()
	return nil
}
