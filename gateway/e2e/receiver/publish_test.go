//go:build servers

package receiver

import (
	"context"
	"errors"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/gateway/e2e/rig"
)

// A publisher sends n bulletins as stations would, and returns once the broker has stored them all.
// It may be called from a goroutine other than the test's.
type publisher func(n int, bulletin func(i int) (rig.Envelope, []byte))

func amqpPublisher(t *testing.T, v *rig.Vhost) publisher {
	t.Helper()
	conn, err := amqp.Dial(v.URL())
	rig.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	rig.Must(t, err)
	rig.Must(t, ch.Confirm(false))
	return func(n int, bulletin func(int) (rig.Envelope, []byte)) {
		confirms, err := make([]*amqp.DeferredConfirmation, n), error(nil)
		for i := 0; i < n && err == nil; i++ {
			e, body := bulletin(i)
			confirms[i], err = ch.PublishWithDeferredConfirm(rig.Exchange, e.Key(), false, false,
				amqp.Publishing{Headers: e.Table(), Body: body, DeliveryMode: amqp.Persistent})
		}
		// The deadline starts here, since a busy broker may take minutes to read a flood.
		ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
		defer cancel()
		for i := 0; i < n && err == nil; i++ {
			if stored, waitErr := confirms[i].WaitContext(ctx); !stored {
				err = errors.Join(errors.New("the broker did not store a message"), waitErr)
			}
		}
		if err != nil {
			t.Error(err)
		}
	}
}

func kafkaPublisher(t *testing.T, k *rig.Kafka, topic string) publisher {
	client := k.Client(t)
	return func(n int, bulletin func(int) (rig.Envelope, []byte)) {
		ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
		defer cancel()
		records := make([]*kgo.Record, n)
		for i := range records {
			e, body := bulletin(i)
			records[i] = recordOf(topic, e, body)
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			t.Error(err)
		}
	}
}
