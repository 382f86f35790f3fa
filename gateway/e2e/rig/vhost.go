package rig

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The topology that NewVhost makes: both exchanges are topic exchanges, and all is durable.
const (
	Exchange        = "X.OBS"
	Queue           = "Q.OBS.BABJ.CIMISS" // bound to Exchange by "#"
	CommandExchange = "X.OBS_CTL"
	CommandQueue    = "Q.OBS_CTL." + Province + "." + Station // bound to CommandExchange by CommandKey
	CommandKey      = "R.OBS_CTL." + Province + ".N." + Station + ".CMD"
)

// Vhost is one test's own virtual host.
type Vhost struct {
	Name   string
	Rabbit *Rabbit
	t      testing.TB
}

// EmptyVhost adds a virtual host in which guest may do anything.
func (r *Rabbit) EmptyVhost(t testing.TB) *Vhost {
	t.Helper()
	v := &Vhost{Name: fmt.Sprint("v", r.vhosts.Add(1)), Rabbit: r, t: t}
	r.Eval(t, `ok = rabbit_vhost:add(<<%q>>, <<"rig">>).`, v.Name)
	v.permit("guest")
	return v
}

// NewVhost adds a virtual host with the exchanges and queues that a Daemon expects by default.
func (r *Rabbit) NewVhost(t testing.TB) *Vhost {
	t.Helper()
	v := r.EmptyVhost(t)
	v.Declare(Exchange, Queue, "#", nil)
	v.Declare(CommandExchange, CommandQueue, CommandKey, nil)
	return v
}

func (v *Vhost) permit(user string) {
	v.t.Helper()
	v.Rabbit.Eval(v.t, `ok = rabbit_auth_backend_internal:set_permissions(<<%q>>, <<%q>>, <<".*">>, <<".*">>, <<".*">>, <<"rig">>).`, user, v.Name)
}

// AddUser adds a user who may do anything in this virtual host.
func (v *Vhost) AddUser(user, password string) {
	v.t.Helper()
	v.Rabbit.Eval(v.t, `ok = rabbit_auth_backend_internal:add_user(<<%q>>, <<%q>>, <<"rig">>).`, user, password)
	v.permit(user)
}

// PermitKeys lets a user publish to Exchange only with the keys that match a regular expression.
func (v *Vhost) PermitKeys(user, pattern string) {
	v.t.Helper()
	v.Rabbit.Eval(v.t, `ok = rabbit_auth_backend_internal:set_topic_permissions(<<%q>>, <<%q>>, <<%q>>, <<%q>>, <<".*">>, <<"rig">>).`,
		user, v.Name, Exchange, pattern)
}

// URL returns the virtual host's address, without credentials.
func (v *Vhost) URL() string { return v.URLVia(v.Rabbit.Addr) }

// URLVia returns its address through a Link.
func (v *Vhost) URLVia(addr string) string { return "amqp://" + addr + "/" + url.PathEscape(v.Name) }

// AMQPSink returns the config of a sink that publishes as guest. Further settings can follow it.
func AMQPSink(name, url string) string {
	return fmt.Sprintf("\n[sink.%s]\ntype = \"amqp\"\nurls = [%q]\nusername = \"guest\"\npassword = \"guest\"\n", name, url)
}

// try calls f with a channel on a new connection, which closes when f returns or ctx ends.
func (v *Vhost) try(ctx context.Context, f func(*amqp.Channel) error) error {
	conn, err := amqp.Dial(v.URL())
	if err != nil {
		return err
	}
	hangUp := func() { _ = conn.CloseDeadline(time.Now().Add(5 * time.Second)) } // it may be broken already
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	return f(ch)
}

// Do calls f, which must succeed, with a channel of guest's.
func (v *Vhost) Do(f func(*amqp.Channel) error) {
	v.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	Must(v.t, v.try(ctx, f))
}

// Declare makes a durable topic exchange and a durable queue, unless they exist, and binds them.
func (v *Vhost) Declare(exchange, queue, key string, queueArgs amqp.Table) {
	v.t.Helper()
	v.Do(func(ch *amqp.Channel) error {
		if err := ch.ExchangeDeclare(exchange, "topic", true, false, false, false, nil); err != nil {
			return err
		}
		if _, err := ch.QueueDeclare(queue, true, false, false, false, queueArgs); err != nil {
			return err
		}
		return ch.QueueBind(queue, key, exchange, false, nil)
	})
}

// Bind binds Queue to Exchange by a key.
func (v *Vhost) Bind(key string) {
	v.t.Helper()
	v.Do(func(ch *amqp.Channel) error { return ch.QueueBind(Queue, key, Exchange, false, nil) })
}

// Unbind removes such a binding.
func (v *Vhost) Unbind(key string) {
	v.t.Helper()
	v.Do(func(ch *amqp.Channel) error { return ch.QueueUnbind(Queue, key, Exchange, nil) })
}

// DeleteQueue deletes a queue, with what is in it.
func (v *Vhost) DeleteQueue(queue string) {
	v.t.Helper()
	v.Do(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(queue, false, false, false)
		return err
	})
}

// Depth returns how many messages wait in a queue.
func (v *Vhost) Depth(queue string) int {
	v.t.Helper()
	var q amqp.Queue
	v.Do(func(ch *amqp.Channel) (err error) {
		q, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		return err
	})
	return q.Messages
}

// Publish sends a persistent message, and waits for the broker to confirm it.
func (v *Vhost) Publish(exchange, key string, headers amqp.Table, body string) {
	v.t.Helper()
	v.Do(func(ch *amqp.Channel) error {
		if err := ch.Confirm(false); err != nil {
			return err
		}
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false,
			amqp.Publishing{Headers: headers, Body: []byte(body), DeliveryMode: amqp.Persistent})
		if err == nil && !confirm.Wait() {
			err = fmt.Errorf("the broker did not take the message for %s", key)
		}
		return err
	})
}

// Consume calls visit with each message of a queue, in order, until the test ends. It outlasts restarts
// of the broker, after which a message may come again.
func (v *Vhost) Consume(queue string, visit func(amqp.Delivery)) {
	var consumer sync.WaitGroup
	v.t.Cleanup(consumer.Wait)
	ctx := v.t.Context()
	consumer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			_ = v.try(ctx, func(ch *amqp.Channel) error { // whatever broke, the answer is to connect again
				// Without acknowledgements, a broker that is killed would lose what it had not yet written to us.
				deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
				for err == nil {
					d, open := <-deliveries
					if !open {
						break
					}
					visit(d)
					err = d.Ack(false)
				}
				return err
			})
		}
	})
}

// Track reports each message of Queue to the ledger.
func (v *Vhost) Track(ledger *Ledger) { v.TrackQueue(Queue, ledger) }

// TrackQueue reports each message of any queue to the ledger.
func (v *Vhost) TrackQueue(queue string, ledger *Ledger) {
	seen := map[string]bool{}
	v.Consume(queue, func(d amqp.Delivery) {
		// One publication that the broker hands out twice is no repeat of the gateway's.
		publication := d.MessageId + Header(d, "MQ_SendTime")
		if !d.Redelivered || !seen[publication] {
			ledger.Arrived(Header(d, "UUID"), d.Body)
		}
		seen[publication] = true
	})
}

// Header returns a message's header, if it is a string.
func Header(d amqp.Delivery, name string) string {
	value, _ := d.Headers[name].(string)
	return value
}

// Inbox holds the messages that have come from a queue.
type Inbox struct {
	t        testing.TB
	mu       sync.Mutex
	messages []amqp.Delivery
}

// Collect consumes a queue into an Inbox until the test ends.
func (v *Vhost) Collect(queue string) *Inbox {
	in := &Inbox{t: v.t}
	v.Consume(queue, func(d amqp.Delivery) {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.messages = append(in.messages, d)
	})
	return in
}

// All returns the messages so far.
func (in *Inbox) All() []amqp.Delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clip(in.messages)
}

// Wait returns all the messages once there are at least n.
func (in *Inbox) Wait(n int) []amqp.Delivery {
	in.t.Helper()
	if !poll(func() bool { return len(in.All()) >= n }) {
		in.t.Fatalf("waited %v for %d messages, and got %d", Patience, n, len(in.All()))
	}
	return in.All()
}
