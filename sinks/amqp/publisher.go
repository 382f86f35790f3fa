package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
)

// mostInFlight returns how many bulletins may await their confirms on one connection, whatever the window. The
// buffers for them cost memory even when idle, so only a link with a long round trip gets large ones.
func mostInFlight(roundTrip time.Duration) int {
	const least, most, perSecond = 2048, 16384, 25_000
	return min(least+int(roundTrip.Seconds()*perSecond), most)
}

// pending is a bulletin that has yet to be answered.
type pending struct {
	envelope *plugins.Envelope
	key      string
	index    int
	answer   plugins.Answer
	confirm  *amqp091.DeferredConfirmation // nil if the channel had closed before it was published
}

// A publisher is an AMQP channel in confirm mode, and the bulletins that await their confirms on it. One
// goroutine at a time publishes.
//
// It uses the library's deferred confirms. The library's stream of confirms reports a nack as an ack when a
// multiple ack follows it.
type publisher struct {
	conn     *connection
	channel  *amqp091.Channel
	exchange string
	headers  amqp091.Table

	unconfirmed chan *pending
	inFlight    sync.WaitGroup
	unanswered  []*pending   // those that had no confirm when the channel closed
	cause       func() error // waits for the channel to close, and says why it did

	// The library drops a returned message that is not read in time, and its confirm then says success. So this
	// buffer has room for every unconfirmed message.
	returns  chan amqp091.Return
	returned map[string]int // counts returns by message-id, until their confirms are read
}

func newPublisher(conn *connection, ch *amqp091.Channel, exchange string) (*publisher, error) {
	closed := ch.NotifyClose(make(chan *amqp091.Error, 1))
	p := &publisher{conn: conn, channel: ch, exchange: exchange, headers: amqp091.Table{}, returned: map[string]int{}}
	p.cause = sync.OnceValue(func() error { return conn.Explain(cmp.Or(<-closed, amqp091.ErrClosed)) })
	asked := time.Now()
	if err := ch.Confirm(false); err != nil {
		return nil, conn.Explain(err)
	}
	room := mostInFlight(time.Since(asked))
	p.unconfirmed = make(chan *pending, room-1) // answerAll holds one more
	p.returns = ch.NotifyReturn(make(chan amqp091.Return, room+1))
	return p, nil
}

// publish sends a bulletin. It may stay in the socket's buffer until drain or Release is called.
func (p *publisher) publish(m *pending) {
	const mandatory, immediate = true, false
	p.conn.Hold()
	// An error here always comes with a closed channel, whose cause says more.
	m.confirm, _ = p.channel.PublishWithDeferredConfirm(p.exchange, m.key, mandatory, immediate, message(m.envelope, p.headers))
	p.inFlight.Add(1)
	select {
	case p.unconfirmed <- m:
	default:
		p.conn.Release()
		p.unconfirmed <- m
	}
}

// drain waits until nothing is in flight, and reports whether the channel is still open.
func (p *publisher) drain() bool {
	p.conn.Release()
	p.inFlight.Wait()
	return !p.channel.IsClosed()
}

// answerAll answers for each bulletin in turn, until unconfirmed is closed. It calls confirmed after the first
// confirm.
func (p *publisher) answerAll(confirmed func()) {
	confirmed = sync.OnceFunc(confirmed)
	for m := range p.unconfirmed {
		if err := p.outcome(m); errors.Is(err, errChannelClosed) {
			p.unanswered = append(p.unanswered, m)
		} else {
			confirmed()
			m.answer(m.index, err)
		}
		p.inFlight.Done()
	}
}

// errChannelClosed is the outcome of a bulletin whose channel closed before the broker had answered for it.
var errChannelClosed = errors.New("the channel closed")

// outcome waits for the broker's answer: nil, a refusal, or errChannelClosed.
func (p *publisher) outcome(m *pending) error {
	switch {
	case m.confirm == nil:
		return errChannelClosed
	case m.confirm.Wait():
		if p.wasReturned(m.envelope.Get(plugins.UUID)) {
			return plugins.Later(fmt.Errorf("unroutable: no queue is bound to exchange %q for the key %s", p.exchange, m.key))
		}
		return nil
	case p.channel.IsClosed(): // which the library reports as a nack of everything
		return errChannelClosed
	}
	return plugins.Later(fmt.Errorf("the broker would not store %s (nack): a queue may be full, or down", m.key))
}

// wasReturned reports whether the broker returned a message as unroutable. Call it after the confirm, since
// the broker sends the return first.
func (p *publisher) wasReturned(id string) bool {
	for len(p.returns) > 0 {
		p.returned[(<-p.returns).MessageId]++
	}
	if p.returned[id] == 0 {
		return false
	}
	if p.returned[id]--; p.returned[id] == 0 {
		delete(p.returned, id)
	}
	return true
}
