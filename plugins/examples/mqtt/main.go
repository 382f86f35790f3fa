// Command mqtt is a Stationgate sink that publishes each bulletin to an MQTT 5 broker at QoS 1,
// with its headers as user properties.
package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"stationgate/plugins"
	"stationgate/plugins/external"
)

func main() {
	external.ServeSink(&config{Topic: "stationgate/{IIIII}/{kind}", NeedSubscriber: true})
}

type config struct {
	URL            string `toml:"url"`
	Topic          string `toml:"topic"`
	ClientID       string `toml:"client_id"` // by default the broker chooses one
	Retain         bool   `toml:"retain"`
	NeedSubscriber bool   `toml:"need_subscriber"` // a bulletin that nobody subscribes to stays owed
	plugins.Login
	plugins.TLS
}

var ports = map[string]string{"tcp": "1883", "mqtt": "1883", "mqtts": "8883"}

func (c *config) Validate() error {
	errs := []error{c.Login.Validate(), c.TLS.Validate()}
	if u, err := url.Parse(c.URL); err != nil || ports[u.Scheme] == "" || u.Hostname() == "" || u.User != nil {
		errs = append(errs, errors.New("url: must be like tcp://host:1883 or mqtts://host:8883, with no user or password"))
	} else if u.Scheme != "mqtts" && c.TLS != (plugins.TLS{}) {
		errs = append(errs, errors.New("url: the TLS settings need mqtts://"))
	}
	if _, err := plugins.ParseTemplate(c.Topic); err != nil {
		errs = append(errs, fmt.Errorf("topic: %w", err))
	}
	if c.Topic == "" || strings.ContainsAny(c.Topic, "+#") {
		errs = append(errs, errors.New("topic: required, and without the wildcards + and #"))
	}
	return errors.Join(errs...)
}

func (c *config) dial(ctx context.Context) (net.Conn, error) {
	u, err := url.Parse(c.URL)
	if err != nil {
		return nil, err
	}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), ports[u.Scheme]))
	if u.Scheme != "mqtts" {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	secure, err := c.ClientConfig()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: secure}).DialContext(ctx, "tcp", address)
}

func (c *config) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	topic, err := plugins.ParseTemplate(c.Topic)
	if err != nil {
		return nil, err
	}
	password, err := c.Secret()
	if err != nil {
		return nil, err
	}
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	client := paho.NewClient(paho.ClientConfig{
		Conn:          packets.NewThreadSafeConn(conn),
		PacketTimeout: time.Hour, // the gateway decides how long is too long
		OnClientError: env.Fail,
		OnServerDisconnect: func(d *paho.Disconnect) {
			env.Fail(fmt.Errorf("the broker disconnected: %s", d.Packet().Reason()))
		},
	})
	ack, err := client.Connect(ctx, &paho.Connect{
		ClientID: c.ClientID, CleanStart: true, KeepAlive: 60,
		Username: c.Username, UsernameFlag: c.Username != "", Password: []byte(password), PasswordFlag: password != "",
	})
	if err != nil {
		conn.Close()
		if ack != nil {
			return nil, plugins.Later(fmt.Errorf("the broker refused the connection with reason %#x; check username and password", ack.ReasonCode))
		}
		return nil, err
	}
	s := &sink{config: c, topic: topic, conn: conn, client: client}
	if ack.Properties != nil && ack.Properties.MaximumPacketSize != nil {
		s.limit = int64(*ack.Properties.MaximumPacketSize)
	}
	return s, nil
}

type sink struct {
	*config
	topic  plugins.Template
	conn   net.Conn
	client *paho.Client
	limit  int64 // of a packet; 0 if the broker names none
}

func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	// A write to a broker that has stopped reading knows nothing of contexts.
	defer context.AfterFunc(ctx, func() { s.conn.Close() })()
	for i := range batch {
		err := s.publish(ctx, &batch[i])
		if err != nil && plugins.AsRefusal(err) == nil {
			return err
		}
		answer(i, err)
	}
	return nil
}

func (s *sink) publish(ctx context.Context, e *plugins.Envelope) error {
	if e.Withdrawn() {
		return plugins.ErrWithdrawn // it would overtake one that was refused
	}
	message, err := s.message(e)
	if err != nil {
		// A broker would end the connection over it, every time.
		return plugins.Never(err)
	}
	ack, err := s.client.Publish(ctx, message)
	switch {
	case ack == nil:
		return err
	case ack.ReasonCode == packets.PubackNoMatchingSubscribers && s.NeedSubscriber && !s.Retain:
		return plugins.Later(fmt.Errorf("nobody subscribes to %s", message.Topic))
	case ack.ReasonCode == packets.DisconnectPacketTooLarge: // how mosquitto's message_size_limit refuses
		return plugins.Never(errors.New("it is too large for the broker"))
	case err != nil:
		return plugins.Later(err)
	}
	return nil
}

var topicLevel = strings.NewReplacer("/", "_", "+", "_", "#", "_")

func (s *sink) message(e *plugins.Envelope) (*paho.Publish, error) {
	properties := &paho.PublishProperties{}
	for _, h := range e.Headers {
		if len(h.Value) > 0xffff || strings.ContainsFunc(h.Name+h.Value, forbidden) {
			return nil, fmt.Errorf("MQTT cannot carry its header %q", h.Name)
		}
		properties.User.Add(h.Name, h.Value)
	}
	if e.TTL > 0 {
		properties.MessageExpiry = new(uint32(max(e.TTL/time.Second, 1)))
	}
	message := &paho.Publish{QoS: 1, Retain: s.Retain, Topic: s.topic.Expand(e, topicLevel.Replace), Payload: e.Body, Properties: properties}
	if s.limit > 0 {
		if size, _ := message.Packet().WriteTo(io.Discard); size > s.limit {
			return nil, fmt.Errorf("its %d bytes are over the broker's limit of %d", size, s.limit)
		}
	}
	return message, nil
}

// forbidden reports whether a broker may take r in a string for a malformed packet.
func forbidden(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Noncharacter_Code_Point) }

func (s *sink) Close() error {
	// Saying goodbye is a courtesy, and the connection may be dead.
	_ = s.conn.SetDeadline(time.Now().Add(time.Second))
	_ = s.client.Disconnect(&paho.Disconnect{})
	return nil
}
