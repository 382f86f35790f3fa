package amqp

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// pending is a bulletin that has yet to be answered.
type pending struct {
	envelope *plugins.Envelope
	key      string
	index    int
	answer   plugins.Answer

	stream   *stream
	channel  *channel
	number   int                           // its place on the channel
	since    time.Time                     // when it got that
	confirm  *amqp091.DeferredConfirmation // nil until it is published
	answered bool
}

// A channel is an AMQP channel in confirm mode, and the bulletins that await their confirms on it.
//
// It uses the library's deferred confirms. The library's stream of confirms keeps them in order, and reports a
// nack as an ack when a multiple ack follows it.
type channel struct {
	*amqp091.Channel
	conn   *connection
	closed chan *amqp091.Error

	pending []*pending // oldest first
	count   int        // all that it has been given
	used    time.Time  // when it was given the last
	alone   bool       // the last must not be followed until it is answered

	returns  chan amqp091.Return
	returned map[string]int // counts returns by message-id, until their confirms are read
}

// returnsInARead is more returned messages than fit in one of the library's reads of 4 KiB. It drops one that is
// not taken in time, and the confirm then says success. They are taken after each read.
const returnsInARead = 32

func newChannel(conn *connection, opened *amqp091.Channel) (*channel, error) {
	ch := &channel{Channel: opened, conn: conn, returned: map[string]int{}}
	ch.closed = opened.NotifyClose(make(chan *amqp091.Error, 1))
	ch.returns = opened.NotifyReturn(make(chan amqp091.Return, returnsInARead))
	if err := opened.Confirm(false); err != nil {
		return nil, conn.Explain(err)
	}
	return ch, nil
}

// addChannel opens one more channel on the shared connection.
func (s *sink) addChannel() {
	var ch *channel
	opened, err := s.shared.Channel()
	if err == nil {
		ch, err = newChannel(s.shared, opened)
	}
	if err != nil {
		s.fail(s.shared.Explain(err))
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opening--
	s.use(ch)
}

// use offers a channel to the waiting streams, until it closes.
func (s *sink) use(ch *channel) {
	ch.conn.channels = append(ch.conn.channels, ch)
	s.routines.Go(func() { s.lose(ch, ch.conn.Explain(cmp.Or(<-ch.closed, amqp091.ErrClosed))) })
	s.assign()
}

// ahead returns how many bulletins the channel has been given since the oldest that is unanswered.
func (ch *channel) ahead() int {
	if len(ch.pending) == 0 {
		return 0
	}
	return ch.count - ch.pending[0].number
}

// isFull reports whether a shared channel can take no more for now.
func (ch *channel) isFull() bool { return len(ch.pending) > 0 && (ch.alone || ch.ahead() >= maxAhead) }

func (ch *channel) add(m *pending, alone bool) {
	m.channel, m.number, m.since = ch, ch.count, time.Now()
	ch.pending, ch.count, ch.used, ch.alone = append(ch.pending, m), ch.count+1, m.since, alone
	if ch.conn.unsent = append(ch.conn.unsent, m); len(ch.conn.unsent) == 1 {
		plugins.Wake(ch.conn.wake)
	}
}

// collect answers for whatever the broker has confirmed on a connection, in any order.
func (s *sink) collect(conn *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	for _, ch := range conn.channels {
		ch.takeReturns()
		for len(ch.pending) > 0 && s.settle(ch.pending[0]) {
			ch.pending[0], ch.pending = nil, ch.pending[1:]
		}
		if conn == s.shared {
			ch.pending = slices.DeleteFunc(ch.pending, s.settle)
		}
	}
	s.assign()
}

func (ch *channel) takeReturns() {
	for len(ch.returns) > 0 {
		ch.returned[(<-ch.returns).MessageId]++
	}
}

// settle answers for a bulletin if the broker has, and reports whether it is answered.
func (s *sink) settle(m *pending) bool {
	if m.answered || m.confirm == nil {
		return m.answered
	}
	select {
	case <-m.confirm.Done():
	default:
		return false
	}
	ch, id := m.channel, m.envelope.Get(plugins.UUID)
	ch.takeReturns() // The broker sends a return before the confirm.
	switch acked := m.confirm.Acked(); {
	case !acked && ch.IsClosed(): // which the library reports as a nack of everything
		return false
	case !acked:
		err := fmt.Errorf("the broker would not store %s (nack): a queue may be full, or down", m.key)
		m.finish(&plugins.Refusal{Err: err, Wait: 100 * time.Millisecond})
	case ch.returned[id] > 0:
		if ch.returned[id]--; ch.returned[id] == 0 {
			delete(ch.returned, id)
		}
		m.finish(plugins.Later(fmt.Errorf("unroutable: no queue is bound to exchange %q for the key %s", s.config.exchangeFor(m.envelope.Bundle), m.key)))
	default:
		if !s.confirmed && !s.blocked {
			s.env.Clear(alarmBlocked) // An earlier connection may never have heard that its block had ended.
		}
		s.confirmed = true
		s.limits.pass(m)
		m.finish(nil)
		s.speedUp(m.stream)
	}
	return true
}

// finish answers for a bulletin that has a channel.
func (m *pending) finish(answer error) {
	m.answered, m.stream.passed = true, answer == nil
	m.stream.inFlight--
	m.answer(m.index, answer)
}

// lose answers for what was on a channel that has closed. It fails the sink, unless one bulletin was the cause or
// only the connection of a single stream has broken.
func (s *sink) lose(ch *channel, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	unanswered := slices.DeleteFunc(ch.pending, s.settle)
	ch.pending, ch.conn.channels = nil, slices.DeleteFunc(ch.conn.channels, func(other *channel) bool { return other == ch })
	culprit, refusal := s.blame(cause, unanswered)
	if cause = broker.MarkRefusal(cause); culprit == nil && (ch.conn == s.shared || plugins.AsRefusal(cause) != nil) {
		s.fail(cause)
		return
	}
	for _, m := range unanswered {
		if m == culprit {
			m.finish(refusal)
		} else {
			m.finish(plugins.ErrWithdrawn)
		}
	}
	if ch.conn != s.shared {
		s.release(ch.conn)
	} else if len(s.shared.channels)+s.opening == 0 { // A channel's closing is what tells of a broken connection.
		s.opening++
		s.routines.Go(s.addChannel)
	}
	s.assign()
}
