//go:build bench

package pilot

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/config"
	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
)

var bare = flag.Bool("bare", false, "run no gateways, but publish the same messages from memory: the limit that the brokers set")

// bareClient stands in for a gateway that takes no time at all.
type bareClient struct {
	channel *amqp.Channel
	sealer  *envelope.Sealer
	ticket  int
}

func (p *pilot) dialBare(g *gateway, addr string) *bareClient {
	password, err := os.ReadFile(p.PasswordFile(g.stations[0]))
	rig.Must(p.t, err)
	conn, err := amqp.DialConfig("amqp://"+addr+"/"+g.province, amqp.Config{
		SASL: []amqp.Authentication{&amqp.PlainAuth{Username: g.stations[0], Password: strings.TrimSpace(string(password))}},
	})
	rig.Must(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	channel, err := conn.Channel()
	rig.Must(p.t, err)
	rig.Must(p.t, channel.Confirm(false))
	cfg := config.Default()
	cfg.Station = plugins.Station{ID: g.stations[0], Province: g.province, Level: "N"}
	return &bareClient{channel: channel, sealer: envelope.NewInputSealer(cfg, "")}
}

// prepare makes the messages ahead of their time. What it returns publishes them.
func (c *bareClient) prepare(bulletins []plugins.Bulletin) (send func() error) {
	keys, messages := make([]string, len(bulletins)), make([]amqp.Publishing, len(bulletins))
	for i, b := range bulletins {
		e, _ := c.sealer.Preview(b, b.Observed.Add(time.Millisecond))
		c.ticket++
		e.Set(plugins.Ticket, fmt.Sprint(c.ticket))
		keys[i] = fmt.Sprintf("R.OBS.%s.N.%s.%s", e.Get(plugins.CCCC), b.Station, e.Get(plugins.Type))
		messages[i] = amqp.Publishing{
			Headers: amqp.Table{}, Body: b.Body, DeliveryMode: amqp.Persistent, MessageId: e.Get(plugins.UUID), Priority: e.Get(plugins.Priority)[0] - '0',
		}
		for _, h := range e.Headers {
			messages[i].Headers[h.Name] = h.Value
		}
	}
	return func() error {
		for i := range messages {
			if _, err := c.channel.PublishWithDeferredConfirm(rig.Exchange, keys[i], true, false, messages[i]); err != nil {
				return err
			}
		}
		return nil
	}
}
