// Command mqtt is a Stationgate sink that publishes each bulletin to an MQTT 5 broker at QoS 1,
// with its headers as user properties.
package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session/state"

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
	s := &sink{config: c, topic: topic, conn: packets.NewThreadSafeConn(conn), session: state.NewInMemory(), pinger: paho.NewDefaultPinger()}
	s.client = paho.NewClient(paho.ClientConfig{
		Conn: s.conn, Session: s.session, PingHandler: s.pinger,
		PacketTimeout: time.Hour, // the gateway decides how long is too long
		OnClientError: env.Fail,
		OnServerDisconnect: func(d *paho.Disconnect) {
			env.Fail(fmt.Errorf("the broker disconnected: %s", d.Packet().Reason()))
		},
	})
	ack, err := s.client.Connect(ctx, &paho.Connect{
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
	if offered := ack.Properties; offered != nil {
		if offered.MaximumQoS != nil && *offered.MaximumQoS == 0 || c.Retain && !offered.RetainAvailable {
			return nil, errors.Join(plugins.Later(errors.New("the broker does not offer QoS 1, or keeps no retained messages")), s.Close())
		}
		if offered.MaximumPacketSize != nil {
			s.limit = int64(*offered.MaximumPacketSize)
		}
	}
	return s, nil
}
