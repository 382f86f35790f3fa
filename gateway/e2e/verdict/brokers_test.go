//go:build servers

package verdict

import (
	"fmt"
	"sync/atomic"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestARabbitMQThatStopsIsNotOK(t *testing.T) {
	t.Parallel()
	rabbit := rig.SharedRabbit(t)
	try(t, append(linkFaults("amqp", func(s *station) *rig.Link {
		link := rig.NewLink(s.t, rabbit.Addr)
		s.sink = rig.AMQPSink("out", rabbit.NewVhost(s.t).URLVia(link.Addr)) + quick
		return link
	}), []fault{
		{name: "amqp refuses the login", onOpening: true, cause: "sink out down: .*(password|login)", state: "down", prepare: func(s *station) func(bool) {
			// RabbitMQ waits 3 s before it refuses a login, so this sink keeps the default timeout.
			s.sink = fmt.Sprintf("[sink.out]\ntype = \"amqp\"\nurls = [%q]\n", rabbit.NewVhost(s.t).URL())
			return s.logIn("guest", "guest")
		}},
		{name: "amqp refuses bulletins", cause: "sink out refused:.*: .*(rout|queue)", state: "stalled", prepare: func(s *station) func(bool) {
			vhost := rabbit.NewVhost(s.t)
			s.sink = rig.AMQPSink("out", vhost.URL()) + quick
			return func(broken bool) { map[bool]func(string){true: vhost.Unbind, false: vhost.Bind}[broken]("#") }
		}},
	}...))
}

func TestAKafkaThatStopsIsNotOK(t *testing.T) {
	t.Parallel()
	kafka := rig.StartKafka(t, rig.KafkaOptions{Links: 2, TLS: rig.NewCerts(t)})
	kafka.CreateTopic(t, "obs", 1)
	var links atomic.Int32
	try(t, append(linkFaults("kafka", func(s *station) *rig.Link {
		link := kafka.Links[links.Add(1)-1]
		s.sink = rig.KafkaSink("out", link.Addr, "obs") + quick
		return link
	}), []fault{
		{name: "kafka refuses the login", onOpening: true, cause: "sink out down: .*(password|login|SASL)", state: "down", prepare: func(s *station) func(bool) {
			s.sink = rig.KafkaSink("out", kafka.SASLAddr, "obs") + "sasl = \"plain\"\n" + quick
			return s.logIn(rig.KafkaUser, rig.KafkaPassword)
		}},
		{name: "kafka refuses bulletins", within: timeout, cause: "sink out refused:.*: .*(topic|TOPIC)", state: "stalled|down", prepare: func(s *station) func(bool) {
			kafka.CreateTopic(s.t, "deleted", 1)
			s.sink = rig.KafkaSink("out", kafka.Addr, "deleted") + quick
			return func(broken bool) {
				if !broken {
					kafka.CreateTopic(s.t, "deleted", 1)
					return
				}
				_, err := kafka.Admin().DeleteTopic(s.t.Context(), "deleted")
				rig.Must(s.t, err)
			}
		}},
	}...))
}

// logIn gives the sink a login. Its fault is a wrong password.
func (s *station) logIn(user, password string) func(bool) {
	s.sink += fmt.Sprintf("username = %q\npassword_file = \"password\"\n", user)
	set := func(broken bool) {
		s.WriteFile("password", []byte(map[bool]string{true: "mistyped", false: password}[broken]))
	}
	set(false)
	return set
}
