// Package broker connects to AMQP and Kafka brokers, and explains why a connection failed. Sinks,
// inputs and the centre's tools all dial through it. What is sent or read is their business.
//
// Of this module it imports only the contract and package meter.
package broker

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"stationgate/plugins"
)

// MaxAMQPName is the most bytes that AMQP has room for in a name, a routing key or a header's name.
const MaxAMQPName = 255

// AMQP is the settings that say how to reach RabbitMQ. Embed it in a config.
type AMQP struct {
	URLs      []string         `toml:"urls"`
	Heartbeat plugins.Duration `toml:"heartbeat"`
	plugins.Login
	plugins.TLS

	monitor plugins.Monitor
}

// Metered returns settings whose connections count their bytes on the wire.
func (c AMQP) Metered(monitor plugins.Monitor) *AMQP {
	c.monitor = monitor
	return &c
}

const defaultHeartbeat = 30 * time.Second

// NewAMQP returns the defaults.
func NewAMQP() AMQP { return AMQP{Heartbeat: plugins.Duration(defaultHeartbeat)} }

// Validate reports every setting that is wrong.
func (c *AMQP) Validate() error {
	errs := []error{c.Login.Validate(), c.TLS.Validate(), c.validateURLs()}
	if c.Username == "" && (c.CertFile == "" || c.Password != "" || c.PasswordFile != "") {
		errs = append(errs, errors.New("username: required, unless a client certificate (cert_file) logs in without a password"))
	}
	if beat := c.Heartbeat.Std(); beat < time.Second || beat > time.Hour {
		errs = append(errs, fmt.Errorf("heartbeat: %v is not between 1s and 1h", beat))
	}
	return errors.Join(errs...)
}

func (c *AMQP) validateURLs() error {
	if len(c.URLs) == 0 {
		return errors.New(`urls: required, such as ["amqps://mq.example:5671/"]`)
	}
	var errs []error
	for i, text := range c.URLs {
		if _, err := ParseAMQP(text); err != nil {
			errs = append(errs, fmt.Errorf("urls: entry %d %w", i+1, err))
		}
	}
	if errs == nil && c.TLS != (plugins.TLS{}) && !slices.ContainsFunc(c.Addresses(), func(b AMQPAddress) bool { return b.Secure }) {
		return errors.New("urls: there are TLS settings, but amqp:// is not encrypted; write amqps://")
	}
	return errors.Join(errs...)
}

// AMQPAddress is one entry of urls.
type AMQPAddress struct {
	Name                  string // the URL, which is safe to show
	Host, HostPort, Vhost string
	Secure                bool
}

// Addresses returns the entries of urls, which Validate has checked.
func (c *AMQP) Addresses() []AMQPAddress {
	brokers := make([]AMQPAddress, len(c.URLs))
	for i, text := range c.URLs {
		brokers[i], _ = ParseAMQP(text) // Validate reports a bad one
	}
	return brokers
}

// ParseAMQP reads a broker's URL. Its errors never quote the text, in which someone may have put a password.
func ParseAMQP(text string) (AMQPAddress, error) {
	// A password with a slash or a hash in it parses as host and path, so look before parsing.
	if strings.Contains(text, "@") {
		return AMQPAddress{}, errors.New("holds a user name or password; give them as username and password_file")
	}
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || u.Scheme != "amqp" && u.Scheme != "amqps" {
		return AMQPAddress{}, errors.New("is not of the form amqps://host:5671/vhost or amqp://host:5672/vhost")
	}
	if u.RawQuery != "" || u.Fragment != "" {
		return AMQPAddress{}, errors.New("has a ? or # part; TLS and the heartbeat have settings of their own")
	}
	b := AMQPAddress{Name: u.String(), Host: u.Hostname(), Vhost: cmp.Or(strings.TrimPrefix(u.Path, "/"), "/"), Secure: u.Scheme == "amqps"}
	port := cmp.Or(u.Port(), map[string]string{"amqp": "5672", "amqps": "5671"}[u.Scheme])
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return AMQPAddress{}, errors.New("has a port that is not between 1 and 65535")
	}
	if len(b.Vhost) > MaxAMQPName {
		return AMQPAddress{}, fmt.Errorf("has a virtual host longer than AMQP's %d bytes", MaxAMQPName)
	}
	b.HostPort = net.JoinHostPort(b.Host, port)
	return b, nil
}
