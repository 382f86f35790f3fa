//go:build servers

package amqp

import (
	"context"
	"errors"
	"strings"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

// receive runs Receive until it fails. It returns the bodies that take was given, and the error.
func (o opened) receive(take func(plugins.Command) error) (string, error) {
	ctx, cancel := context.WithTimeout(o.t.Context(), rig.Patience)
	defer cancel()
	var bodies []string
	err := o.Sink.(plugins.CommandSource).Receive(ctx, func(c plugins.Command) error {
		bodies = append(bodies, string(c.Body))
		return take(c)
	})
	return strings.Join(bodies, " "), err
}

func TestACommandStaysAtTheBrokerUntilItIsJournalled(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	for _, body := range []string{"first", "second", "third"} {
		v.Publish(rig.CommandExchange, rig.CommandKey, amqp091.Table{"UUID": body}, body)
	}
	s, errFull := open(t, guest(v.URL())), errors.New("the disk is full")
	for _, want := range []string{"first second", "second third"} {
		got, err := s.receive(func(c plugins.Command) error {
			if c.Station != rig.Station || c.Headers["UUID"] != string(c.Body) {
				t.Errorf("got %+v", c)
			}
			if strings.HasSuffix(want, string(c.Body)) {
				return errFull
			}
			return nil
		})
		if got != want || !errors.Is(err, errFull) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

func TestCommandsComeAgainOnceTheirQueueIsBack(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	s := open(t, guest(v.URL()))
	deleteQueue := func(plugins.Command) error { v.DeleteQueue(rig.CommandQueue); return nil }
	for range 2 {
		v.Declare(rig.CommandExchange, rig.CommandQueue, rig.CommandKey, nil)
		v.Publish(rig.CommandExchange, rig.CommandKey, nil, "@ping")
		got, err := s.receive(deleteQueue)
		if mentions(t, err, "the queue was deleted"); got != "@ping" {
			t.Errorf("got %q", got)
		}
		_, err = s.receive(nil)
		mentions(t, err, "no queue '"+rig.CommandQueue)
	}
	s.expect("y", plugintest.Envelopes(1)...)
}

func TestALiveCheckTriesEveryBrokerAndPublishesNothing(t *testing.T) {
	t.Parallel()
	v, bare := newVhost(t), newVhost(t).Rabbit.EmptyVhost(t)
	v.DeleteQueue(rig.CommandQueue)
	c := guest(v.URL(), bare.URL())
	env, _ := plugintest.NewEnv()
	if notes, err := c.Check(t.Context(), env, false); err != nil || len(notes) > 0 {
		t.Errorf("a check that is not live gave %q, %v", notes, err)
	}
	notes, err := c.Check(t.Context(), env, true)
	mentions(t, err, "urls: "+bare.URL()+": the broker says: NOT_FOUND - no exchange 'X.OBS'")
	if len(notes) != 2 || !strings.Contains(notes[0], "logged in to RabbitMQ") || !strings.Contains(notes[1], "no queue "+rig.CommandQueue) {
		t.Errorf("the notes are %q", notes)
	}
	if n := v.Depth(rig.Queue); n > 0 {
		t.Errorf("the check published %d messages", n)
	}
}
