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

// mostInFlight is how many bulletins may await their confirms on one connection, whatever the window.
// Room for each costs memory even when idle, so only a long link gets much.
func mostInFlight(roundTrip time.Duration) int {
	const least, most, perSecond = 2048, 16384, 25_000
	return min(least+int(roundTrip.Seconds()*perSecond), most)
}

// flight is a bulletin that has yet to be answered.
type flight struct {
	envelope *plugins.Envelope
	key      string
	index    int
	answer   plugins.Answer
	confirm  *amqp091.DeferredConfirmation // nil if the channel had closed before it was published
}

// lane is a channel in confirm mode, and the bulletins in flight on it. One goroutine at a time publishes.
//
// It reads the library's deferred confirms, and not its stream of them, which reports a nack as an ack
// when a multiple ack follows it.
type lane struct {
	conn     *connection
	channel  *amqp091.Channel
	exchange string
	headers  amqp091.Table

	flights  chan *flight
	inFlight sync.WaitGroup
	cutOff   []*flight // what the channel's closing left without an answer
	cause    func() error

	// The library drops a return that is not read in time, and the confirm then says success. So there is
	// room for a return of everything in flight.
	returns  chan amqp091.Return
	returned map[string]int // by message-id, those whose confirms are still to be looked at
}

func newLane(conn *connection, ch *amqp091.Channel, exchange string) (*lane, error) {
	closed := ch.NotifyClose(make(chan *amqp091.Error, 1))
	l := &lane{conn: conn, channel: ch, exchange: exchange, headers: amqp091.Table{}, returned: map[string]int{}}
	// It waits for the channel to close.
	l.cause = sync.OnceValue(func() error { return conn.cause(cmp.Or(<-closed, amqp091.ErrClosed)) })
	asked := time.Now()
	if err := ch.Confirm(false); err != nil {
		return nil, conn.cause(err)
	}
	room := mostInFlight(time.Since(asked))
	l.flights = make(chan *flight, room-1) // settle holds one more
	l.returns = ch.NotifyReturn(make(chan amqp091.Return, room+1))
	return l, nil
}

// publish may leave the message in the socket's buffer, until drain or uncork.
func (l *lane) publish(f *flight) {
	const mandatory, immediate = true, false
	l.conn.socket.cork()
	// An error here always comes with a closed channel, whose cause says more.
	f.confirm, _ = l.channel.PublishWithDeferredConfirm(l.exchange, f.key, mandatory, immediate, message(f.envelope, l.headers))
	l.inFlight.Add(1)
	select {
	case l.flights <- f:
	default:
		l.conn.socket.uncork()
		l.flights <- f
	}
}

// drain waits until nothing is in flight, and reports whether the channel is still open.
func (l *lane) drain() bool {
	l.conn.socket.uncork()
	l.inFlight.Wait()
	return !l.channel.IsClosed()
}

// settle answers for each bulletin in turn, until flights is closed. It calls flowing after the first confirm.
func (l *lane) settle(flowing func()) {
	flowing = sync.OnceFunc(flowing)
	for f := range l.flights {
		if err := l.outcome(f); errors.Is(err, errCutOff) {
			l.cutOff = append(l.cutOff, f)
		} else {
			flowing()
			f.answer(f.index, err)
		}
		l.inFlight.Done()
	}
}

// errCutOff is the outcome of a bulletin whose channel closed before the broker had answered for it.
var errCutOff = errors.New("the channel closed")

// outcome waits for the broker's answer: nil, a refusal, or errCutOff.
func (l *lane) outcome(f *flight) error {
	switch {
	case f.confirm == nil:
		return errCutOff
	case f.confirm.Wait():
		if l.wasReturned(f.envelope.Get(plugins.UUID)) {
			return plugins.Later(fmt.Errorf("unroutable: no queue is bound to exchange %q for the key %s", l.exchange, f.key))
		}
		return nil
	case l.channel.IsClosed(): // which the library reports as a nack of everything
		return errCutOff
	}
	return plugins.Later(fmt.Errorf("the broker would not store %s (nack): a queue may be full, or down", f.key))
}

// wasReturned is asked after a message's confirm, which the broker sends after its return.
func (l *lane) wasReturned(id string) bool {
	for len(l.returns) > 0 {
		l.returned[(<-l.returns).MessageId]++
	}
	if l.returned[id] == 0 {
		return false
	}
	if l.returned[id]--; l.returned[id] == 0 {
		delete(l.returned, id)
	}
	return true
}
