//go:build servers

package bundles

import (
	"maps"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/gateway/bundle"
	"stationgate/gateway/e2e/rig"
)

const (
	exchange, queue = rig.Exchange + ".BUNDLES", "Q.BUNDLES"
	archive         = "\n[sink.archive]\ntype = \"file\"\nformat = \"jsonl\"\ndir = \"archive\"\n"
)

// newVhost returns a virtual host that has a queue for bundles, beside that of a plain consumer.
func newVhost(t *testing.T, r *rig.Rabbit) *rig.Vhost {
	v := r.NewVhost(t)
	v.Declare(exchange, queue, "#", nil)
	return v
}

func track(v *rig.Vhost, ledger *rig.Ledger) {
	v.Consume(queue, func(d amqp.Delivery) { enter(ledger, d.Body) })
}

func TestAReceiverGivesBackTheEnvelopesAndAPlainConsumerGetsNoBundle(t *testing.T) {
	t.Parallel()
	v, line := rig.SharedRabbit(t).NewVhost(t), rig.NewPty(t)
	const added = "add_headers = { site = \"Wuhan\" }\n"
	station := rig.NewDaemon(t, line.Input("aws")+"max_drift = \"0\"\n"+
		rig.AMQPSink("province", v.URL())+bundled+added+"commands = true\n"+archive+added+"exclude = [\"result\"]\n").Start().WaitUp("aws")
	const backlog, live = 200, 3
	for i := range backlog {
		line.WriteLine(rig.Frame(rig.Station, i))
	}
	station.WaitStatus("an alarm that names the exchange", func(s rig.Status) bool { return s.Alarmed(exchange) && s.Sink("province").Backlog == backlog })
	if r := station.Run("check", "--live"); r.Code == 0 || !strings.Contains(r.Stdout+r.Stderr, "set the network up for bundles") {
		t.Errorf("check --live gave %+v", r)
	}

	v.Declare(exchange, queue, "R.OBS.BCWH.N.57494.A.0001.0043.R001", nil)
	v.Publish(exchange, "R.OBS.BCWH.N.57494.A.0001.0043.R001", nil, "SGB\x01 and no more of a bundle")
	receiver := rig.NewDaemon(t, rig.NoStation+strings.Replace(rig.AMQPInput("stations", v.URL()), rig.Queue, queue, 1)+archive).Start()
	var sent, got []rig.Envelope
	for n := backlog; n <= backlog+live; n++ {
		rig.Eventually(t, "the archives to fill", func() bool {
			sent, got = station.Archived("archive"), receiver.Archived("archive")
			return len(sent) == n && len(got) == n
		})
		line.WriteLine(rig.Frame(rig.Station, n))
	}
	for i := range sent {
		if got[i]["MQ_SendTime"], got[i]["input"] = sent[i]["MQ_SendTime"], "aws"; !maps.Equal(got[i], sent[i]) {
			t.Fatalf("got %v\nwant %v", got[i], sent[i])
		}
	}
	if held := receiver.MustRun("list", "--held"); !strings.Contains(held, "its bundle cannot be unpacked: it is damaged") {
		t.Errorf("the receiver holds:\n%s", held)
	}

	v.Publish(rig.CommandExchange, rig.CommandKey, amqp.Table{"UUID": "the-command"}, "@status")
	if plain := v.Collect(rig.Queue).Wait(1); len(plain) != 1 || rig.Header(plain[0], "DataID") != "the-command" {
		t.Errorf("the plain consumer got %d messages, the first with %v", len(plain), plain[0].Headers)
	}
}

func TestABundleTooLargeForRabbitMQIsSplit(t *testing.T) {
	t.Parallel()
	v := newVhost(t, rig.StartRabbit(t, rig.RabbitOptions{Conf: "max_message_size = 20000"}))
	var ledger rig.Ledger
	track(v, &ledger)
	splitsForTheLimit(t, rig.NewDaemon(t, rig.AMQPSink("up", v.URL())+bundled).Start(), &ledger)
}

func TestKafkaGetsBundlesInATopicOfTheirOwn(t *testing.T) {
	t.Parallel()
	k := rig.StartKafka(t, rig.KafkaOptions{})
	k.CreateTopic(t, "obs", 1)
	d := rig.NewDaemon(t, rig.KafkaSink("up", k.Addr, "obs")+bundled)
	if r := d.Run("check", "--live"); r.Code == 0 || !strings.Contains(r.Stdout+r.Stderr, "obs.bundles") {
		t.Errorf("check --live gave %+v", r)
	}
	k.CreateTopic(t, "obs.bundles", 3, "max.message.bytes=20000")
	var ledger rig.Ledger
	var first atomic.Pointer[[]byte]
	k.Consume(t, "obs.bundles", func(r *kgo.Record) {
		if first.CompareAndSwap(nil, &r.Value); string(r.Key) == "57495" {
			return
		}
		if enter(&ledger, r.Value); string(r.Key) != rig.Station || len(r.Headers) > 0 {
			t.Errorf("a record has the key %q and the headers %v", r.Key, r.Headers)
		}
	})
	splitsForTheLimit(t, d.Start(), &ledger)
	receiver := rig.NewDaemon(t, rig.NoStation+rig.KafkaInput("stations", k.Addr, "obs.bundles")+archive).Start()
	all := int64(ledger.Tally().Arrived)
	receiver.WaitStatus("every bulletin", func(s rig.Status) bool { return s.Sink("archive").Delivered == all && s.Spool.Held == 0 })
	// The same bundle under another station's key is held whole.
	packed := *first.Load()
	k.Produce(t, "obs.bundles", "57495", string(packed))
	bulletins, _ := new(bundle.Reader).Read(packed) // the ledger has read it
	receiver.WaitStatus("the bundle to be held", func(s rig.Status) bool { return s.Spool.Held == int64(len(bulletins)) })
	if plain := k.Kcat(t, "obs"); len(plain) > 0 {
		t.Errorf("the plain topic has %d records", len(plain))
	}
}
