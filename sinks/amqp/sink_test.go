//go:build servers

package amqp

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func TestKeepsTheContract(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	link, inbox, read := rig.NewLink(t, v.Rabbit.Addr), v.Collect(rig.Queue), 0
	plugintest.SinkSuite{
		Config: guest(v.URLVia(link.Addr)), Patience: rig.Patience,
		ReadBack: func(context.Context) (stored []plugins.Envelope, _ error) {
			for _, d := range inbox.All()[read:] {
				e := plugins.NewEnvelope("", d.Body)
				e.Set(plugins.UUID, d.MessageId)
				for name := range d.Headers {
					e.Headers = append(e.Headers, plugins.Header{Name: name, Value: rig.Header(d, name)})
				}
				stored, read = append(stored, e), read+1
			}
			return stored, nil
		},
		Stall: func() func() {
			link.Set(rig.Conditions{Stall: rig.Up})
			return link.Heal
		},
	}.Test(t)
}

func TestAMessageIsPersistentAndCarriesItsProperties(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	e := plugintest.Envelopes(1)[0]
	e.TTL, e.Encoding = time.Hour, "gzip"
	open(t, guest(v.URL())).expect("y", e)
	d := v.Collect(rig.Queue).Wait(1)[0]
	got := []any{d.RoutingKey, d.DeliveryMode, d.Priority, d.MessageId, d.Expiration, d.ContentEncoding, len(d.Headers)}
	want := []any{"R.OBS.BCWH.N.57494.A.0001.0043.R001", amqp091.Persistent, uint8(5), e.Get(plugins.UUID), "3600000", "gzip", 22}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheDefaultExchangeReachesAQueueByName(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	c := guest(v.URL())
	c.Exchange, c.RoutingKey = "", rig.Queue
	batch := plugintest.Envelopes(1)
	open(t, c).expect("y", batch...)
	arrives(t, v, batch, "y")
}

func TestAReturnedBulletinIsNotConfirmedEvenInAFullWindow(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	v.Unbind("#")
	v.Bind("#.STATUS")
	batch, want := plugintest.Envelopes(17_000), ""
	for i := 0; i < len(batch); i += 100 {
		batch[i].Set(plugins.Type, "STATUS")
		want += "y" + strings.Repeat("l", 99)
	}
	s := open(t, guest(v.URL()))
	mentions(t, s.expect(want[:len(batch)], batch...)[1], `no queue is bound to exchange "X.OBS" for the key R.OBS.BCWH`)
	arrives(t, v, batch, want)

	v.Declare(rig.Exchange, "another", "#.R001", nil)
	s.expect("y", batch[1])
}

func TestANackIsTryAgain(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	v.DeleteQueue(rig.Queue)
	v.Declare(rig.Exchange, rig.Queue, "#", amqp091.Table{"x-max-length": 300, "x-overflow": "reject-publish"})
	batch, want := plugintest.Envelopes(600), strings.Repeat("y", 300)+strings.Repeat("l", 300)
	mentions(t, open(t, guest(v.URL())).expect(want, batch...)[300], "nack")
	arrives(t, v, batch, want)
}

func TestOnlyTheOversizedBulletinIsRefused(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	batch := plugintest.Envelopes(1000)
	batch[500].Body = make([]byte, brokerLimit+1)
	want := strings.Repeat("y", 500) + "n" + strings.Repeat("y", 499)
	mentions(t, open(t, guest(v.URL())).expect(want, batch...)[500], "max_message_size")
	arrives(t, v, batch, want)
}

func TestWhatAMQPCannotExpressCostsOnlyThatBulletin(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	batch := plugintest.Envelopes(5)
	batch[1].Set(plugins.Type, strings.Repeat("A.", 128))
	batch[2].Headers = append(batch[2].Headers, plugins.Header{Name: strings.Repeat("n", 256)})
	batch[3].Set(plugins.FilePath, strings.Repeat("p", 200_000))
	open(t, guest(v.URL())).expect("ynnny", batch...)
	arrives(t, v, batch, "ynnny")
}

func TestAForbiddenKeyStopsNoOtherBulletin(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	v.PermitKeys("guest", `^R\.OBS\.BCWH\.N\.57494\.A\.`)
	batch, want := plugintest.Envelopes(2000), []byte(strings.Repeat("y", 2000))
	for i := 700; i < len(batch); i += 100 {
		batch[i].Set(plugins.IIIII, "9000"+string(rune('0'+i/100%3)))
		batch[i+1].Set(plugins.Type, "STATUS")
		batch[i+1].Kind, want[i], want[i+1] = plugins.Status, 'n', 'l'
	}
	s := open(t, guest(v.URL()))
	answers := s.expect(string(want), batch...)
	mentions(t, answers[700], "90001 is not a station of this gateway")
	mentions(t, answers[701], "topic permissions forbid the key R.OBS.BCWH.N.57494.STATUS")

	// A try with a forbidden key repeats nothing that is in flight beside it.
	before := v.Depth(rig.Queue)
	more := plugintest.Envelopes(200)
	s.expect(strings.Repeat("y", 100)+"l"+strings.Repeat("y", 100), slices.Insert(slices.Clone(more), 100, batch[701])...)
	if added := v.Depth(rig.Queue) - before; added != len(more) {
		t.Errorf("%d bulletins became %d messages", len(more), added)
	}

	if depth := v.Depth(rig.Queue); depth != strings.Count(string(want), "y")+len(more) {
		t.Errorf("there are %d messages, so some were repeated", depth)
	}

	v.PermitKeys("guest", ".*")
	s.expect("yy", batch[700], batch[701])
	arrives(t, v, slices.Concat(batch, more, batch[700:702]), string(want)+strings.Repeat("y", 202))
}

func TestALoneForbiddenBulletinIsAnswered(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	v.PermitKeys("guest", `^nothing`)
	open(t, guest(v.URL())).expect("l", plugintest.Envelopes(1)...)
}

func TestAnOperatorsMistakeIsNamedAndHoldsNothing(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	for want, spoil := range map[string]func(*Config){
		`refused the login of "guest"`:  func(c *Config) { c.Password = "s3cret" },
		"no exchange 'X.TYPO'":          func(c *Config) { c.Exchange = "X.TYPO" },
		`refused the virtual host "no"`: func(c *Config) { c.URLs[0] = "amqp://" + v.Rabbit.Addr + "/no" },
		"cannot reach the broker":       func(c *Config) { c.URLs[0] = "amqp://" + rig.Loopback(rig.FreePort()) },
		"the broker's TLS port":         func(c *Config) { c.URLs[0] = "amqps://" + v.Rabbit.Addr },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			c := guest(v.URL())
			spoil(c)
			_, err := tryOpen(t, c)
			mentions(t, err, want)
			saysNo := strings.Contains(want, "refused") || strings.Contains(want, "exchange")
			if want != "the broker's TLS port" && (plugins.AsRefusal(err) != nil) != saysNo || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("the error is wrongly marked, or tells the password: %#v", err)
			}
		})
	}
}

func TestLosingTheExchangeOrTheRightToItBreaksTheConnection(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	s := open(t, guest(v.URL()))
	v.Do(func(ch *amqp091.Channel) error { return ch.ExchangeDelete(rig.Exchange, false, false) })
	mentions(t, s.failure(plugintest.Envelopes(50)...), "no exchange 'X.OBS'")
	if plugins.AsRefusal(s.Err()) == nil {
		t.Error("it is not marked as a refusal")
	}

	v.Declare(rig.Exchange, rig.Queue, "#", nil)
	v.Rabbit.Ctl(t, "set_permissions", "-p", v.Name, "guest", "^$", "^$", "^$")
	foreign := plugintest.Envelopes(1)[0]
	foreign.Set(plugins.IIIII, "90001")
	mentions(t, open(t, guest(v.URL())).failure(foreign), "access to exchange 'X.OBS'")
}

// It is not parallel, since the alarm stops the whole node.
func TestABlockedBrokerIsShownAndHoldsNobodyUp(t *testing.T) {
	v := newVhost(t)
	env, monitor := plugintest.NewEnv()
	c := guest(v.URL())
	s, err := c.Open(t.Context(), env)
	rig.Must(t, err)
	v.Rabbit.MemoryAlarm(t, true)
	defer v.Rabbit.MemoryAlarm(t, false)

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			if strings.Contains(monitor.Alarms()["blocked"], "low on memory") {
				cancel()
			}
		}
	}()
	defer time.AfterFunc(rig.Patience, cancel).Stop()
	batch := slices.Repeat([]plugins.Envelope{plugintest.Envelope(plugins.Other, make([]byte, 1<<20))}, 100)
	if _, err := plugintest.Deliver(ctx, s, batch); !errors.Is(err, context.Canceled) {
		t.Errorf("the delivery ended with %v", err)
	}
	rig.Must(t, s.Close())
	if len(monitor.Alarms()) != 1 {
		t.Fatalf("the alarms are %v", monitor.Alarms())
	}

	v.Rabbit.MemoryAlarm(t, false)
	s, err = c.Open(t.Context(), env)
	rig.Must(t, err)
	defer s.Close()
	newOpened(t, s, monitor).expect("y", plugintest.Envelopes(1)...)
	if alarms := monitor.Alarms(); len(alarms) > 0 {
		t.Errorf("the alarm outlived the block: %v", alarms)
	}
}
