package amqp

import (
	"context"
	"maps"
	"slices"
	"time"

	"stationgate/plugins"
)

const (
	// maxAhead is how far publishing on a shared channel may run ahead of its oldest unconfirmed message. Once 32
	// messages wait for a queue without its quorum, RabbitMQ gives their channel no more credit. At least 200 are
	// left then, and when they are used up it stops reading the whole connection.
	maxAhead = 200
	// maxChannels and maxOpening limit the channels of the shared connection: in all, and being opened at once.
	maxChannels, maxOpening = 256, 8
	// A stream that has longBacklog bulletins waiting gets a connection of its own, on which it can run ahead as
	// far as the gateway's window allows. At most maxOwn streams have one.
	longBacklog, maxOwn = 50, 4
	// stalled is how long a stream waits for room on its channel, before it moves to another.
	stalled = time.Second
	// maxRemembered bounds the memory for idle streams, and for keys.
	maxRemembered = 1 << 15
)

type streamID struct{ station, kind string }

// A stream has all that it has in flight on one channel, since RabbitMQ keeps order only there.
type stream struct {
	waiting  []*pending
	channel  *channel // where its bulletins are in flight, or last were
	inFlight int
	passed   bool        // the broker confirmed the last one that it answered for
	own      *connection // for its backlog, or nil
	dialled  bool        // own is open, is being opened, or was refused
	dialling bool        // own is being opened
}

func (s *sink) enqueue(m *pending) {
	id := streamID{m.envelope.Get(plugins.IIIII), m.envelope.Kind}
	if m.stream = s.streams[id]; m.stream == nil {
		if len(s.streams)%maxRemembered == maxRemembered-1 {
			maps.DeleteFunc(s.streams, func(_ streamID, st *stream) bool { return st.inFlight+len(st.waiting) == 0 })
		}
		m.stream = &stream{}
		s.streams[id] = m.stream
	}
	if m.stream.waiting = append(m.stream.waiting, m); len(m.stream.waiting) == 1 {
		s.waiting = append(s.waiting, m.stream)
	}
}

// assign gives a channel to each waiting bulletin that can go now.
func (s *sink) assign() {
	if s.ctx.Err() != nil {
		return
	}
	var search channelSearch
	s.waiting = slices.DeleteFunc(s.waiting, func(st *stream) bool {
		for len(st.waiting) > 0 && s.assignOne(st.waiting[0], &search) {
			st.waiting[0], st.waiting = nil, st.waiting[1:]
		}
		return len(st.waiting) == 0
	})
	if search.patient && !s.rechecking {
		s.rechecking = true
		time.AfterFunc(stalled/4, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.rechecking = false
			s.assign()
		})
	}
	for want := min(search.missed, maxOpening); s.opening < want && len(s.shared.channels)+s.opening < s.shared.maxChannels(); s.opening++ {
		s.routines.Go(s.addChannel)
	}
}

// assignOne refuses a bulletin or gives it a channel, and reports false if it has to wait.
//
// RabbitMQ refuses a forbidden key or an oversized body by closing the channel, and then confirms nothing more on
// it. And a channel's first message for a quorum queue stops that channel until the queue answers. So a bulletin
// that might meet with either goes alone on a channel, and a stream shares only the channel on which it has passed.
func (s *sink) assignOne(m *pending, search *channelSearch) bool {
	if refusal := s.refusal(m); refusal != nil {
		m.answer(m.index, refusal)
		return true
	}
	st := m.stream
	ch, alone := st.channel, !st.passed || s.limits.untried(m)
	switch {
	case st.inFlight > 0:
		if alone || ch.alone || st.own != ch.conn && (st.own != nil || ch.ahead() >= maxAhead && !st.dialling) {
			return false
		}
	case st.own != nil:
		ch = st.own.channels[0]
	case alone || ch.conn != s.shared || ch.IsClosed() || ch.isFull() && time.Since(ch.pending[0].since) > stalled:
		if ch, alone = search.findEmpty(s.shared), true; ch == nil {
			return false
		}
	case ch.isFull():
		search.patient = true
		return false
	}
	st.channel, st.inFlight = ch, st.inFlight+1
	ch.add(m, alone)
	return true
}

// A channelSearch finds channels during one call of assign. It looks at no channel twice, since none gains room.
type channelSearch struct {
	next    int  // where to go on looking
	missed  int  // the streams for which there was none
	patient bool // some stream waits for room on its channel
}

func (c *channelSearch) findEmpty(conn *connection) *channel {
	for ; c.next < len(conn.channels); c.next++ {
		ch := conn.channels[c.next]
		// When silent queues have taken every channel, those must do as well.
		if len(ch.pending) == 0 || len(conn.channels) == conn.maxChannels() && ch.ahead() < maxAhead && time.Since(ch.used) > watchTime {
			return ch
		}
	}
	c.missed++
	return nil
}

// speedUp opens a connection for a stream that has a long backlog. On a long link that takes seconds, for which the
// stream may run ahead where it is: its queue has just confirmed a bulletin, and is unlikely to stop so soon.
func (s *sink) speedUp(st *stream) {
	if len(st.waiting) < longBacklog || st.dialled || s.dialled == maxOwn {
		return
	}
	st.dialled, st.dialling, s.dialled = true, true, s.dialled+1
	s.routines.Go(func() {
		ctx, cancel := context.WithTimeout(s.ctx, s.config.dialTime())
		defer cancel()
		if err := s.connect(ctx, st); err != nil && s.ctx.Err() == nil {
			s.env.Log.Info("a backlog stays on the shared connection", "error", err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		st.dialling = false
	})
}

// release closes the connection of a single stream.
func (s *sink) release(conn *connection) {
	if st := conn.owner; st.own == conn {
		st.own, st.dialled, s.dialled = nil, false, s.dialled-1
		s.connections = slices.DeleteFunc(s.connections, func(other *connection) bool { return other == conn })
		conn.close()
	}
}
