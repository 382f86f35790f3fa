//go:build bench

package bench

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/gateway/e2e/rig"
)

const routingKey = "R.OBS.BCWH.N.57494.A.0001.0043.R001"

// target is an empty queue or topic.
type target struct {
	kafka      bool
	addr, name string    // the name is the topic's, or the virtual host's
	sink       string    // our config for it
	link       *rig.Link // by which it is reached, or nil
	vhost      *rig.Vhost

	count   func() int                    // how many it holds; cheap enough to ask while a job is timed
	consume func(visit func(body []byte)) // from the start, until the test ends
}

// targets makes one for each run.
type targets func(t *testing.T) *target

// queues gives RabbitMQ queues, which are reached with so much added to each round trip.
func queues(roundTrip time.Duration) targets {
	return func(t *testing.T) *target {
		v := rig.SharedRabbit(t).NewVhost(t)
		addr, link := v.Rabbit.Addr, (*rig.Link)(nil)
		if roundTrip > 0 {
			link = rig.NewLink(t, addr)
			link.Set(rig.Conditions{Delay: roundTrip / 2})
			addr = link.Addr
		}
		conn, err := amqp.Dial(v.URL())
		rig.Must(t, err)
		t.Cleanup(func() {
			conn.Close()
			v.DeleteQueue(rig.Queue)
		})
		ch, err := conn.Channel()
		rig.Must(t, err)
		return &target{
			addr: addr, link: link, name: v.Name, vhost: v, sink: rig.AMQPSink("out", v.URLVia(addr)),
			count: func() int {
				q, err := ch.QueueDeclarePassive(rig.Queue, true, false, false, false, nil)
				rig.Must(t, err)
				return q.Messages
			},
			consume: func(visit func([]byte)) {
				deliveries, err := ch.Consume(rig.Queue, "", true, false, false, false, nil)
				rig.Must(t, err)
				go func() {
					for d := range deliveries {
						visit(d.Body)
					}
				}()
			},
		}
	}
}

// topics gives topics on a Kafka broker that lasts as long as the test.
func topics(t *testing.T) targets {
	return topicsOf(rig.StartKafka(t, rig.KafkaOptions{Tuned: true}))
}

// topicsOf gives topics on a broker. They are reached by its first link, if it has one.
func topicsOf(k *rig.Kafka) targets {
	addr, link := k.Addr, (*rig.Link)(nil)
	if len(k.Links) > 0 {
		addr, link = k.Links[0].Addr, k.Links[0]
	}
	var made atomic.Int32
	return func(t *testing.T) *target {
		topic := fmt.Sprint("bench", made.Add(1))
		k.CreateTopic(t, topic, 6)
		return &target{
			kafka: true, addr: addr, link: link, name: topic, sink: rig.KafkaSink("out", addr, topic),
			count: func() (n int) {
				ends, err := k.Admin().ListEndOffsets(t.Context(), topic)
				rig.Must(t, err)
				for _, end := range ends[topic] {
					n += int(end.Offset)
				}
				return n
			},
			consume: func(visit func([]byte)) { k.Consume(t, topic, func(r *kgo.Record) { visit(r.Value) }) },
		}
	}
}
