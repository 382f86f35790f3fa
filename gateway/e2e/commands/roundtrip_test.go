//go:build bench

package commands

import (
	"fmt"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
)

// TestRoundTrip times commands from the national broker, through both shovels, the journal and a
// device that answers at once, to their results' arrival.
func TestRoundTrip(t *testing.T) {
	const trips = 100
	r := newRemote(t)
	r.Start().WaitUp()
	r.national.Do(func(ch *amqp.Channel) error {
		arrivals, err := ch.Consume(r.queue, "", true, false, false, false, nil)
		rig.Must(t, err)
		for _, line := range []string{"@ping", "QZ", "READDATA"} {
			var times []time.Duration
			for i := range trips {
				id, start := fmt.Sprint(line, i), time.Now()
				rig.Must(t, ch.Publish(rig.CommandExchange, r.key(), false, false, amqp.Publishing{
					Headers: amqp.Table{"UUID": id}, Body: []byte(line), DeliveryMode: amqp.Persistent,
				}))
				select {
				case d := <-arrivals:
					if rig.Header(d, "DataID") != id || rig.Header(d, "TaskState") != "done" {
						t.Fatalf("%s gave %v %q", id, d.Headers, d.Body)
					}
				case <-time.After(rig.Patience):
					t.Fatalf("no result for %s", id)
				}
				times = append(times, time.Since(start).Round(100*time.Microsecond))
				time.Sleep(50 * time.Millisecond) // the next should find the line at rest, past its turnaround
			}
			slices.Sort(times)
			fmt.Printf("round trip of %-8s  median %v, 99th percentile %v, longest %v, of %d (goal: under 50ms)\n",
				line, times[trips/2], times[trips*99/100-1], times[trips-1], trips)
		}
		return nil
	})
}
