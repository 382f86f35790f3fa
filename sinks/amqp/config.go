// Package amqp is the sink for RabbitMQ, and the source of the commands that wait there.
//
// A bulletin is published persistent and mandatory, without waiting for the one before it. It counts as
// delivered when the broker has confirmed it and has not returned it. The sink declares nothing:
// exchanges, queues and bindings belong to the centre.
package amqp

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

// Config is the settings of an AMQP sink.
type Config struct {
	URLs []string `toml:"urls"`
	plugins.Login
	plugins.TLS
	Exchange     string           `toml:"exchange"`
	RoutingKey   string           `toml:"routing_key"`
	CommandQueue string           `toml:"command_queue"`
	CommandKey   string           `toml:"command_key"` // tells where a command's key names its station
	Heartbeat    plugins.Duration `toml:"heartbeat"`
}

// NewConfig returns the defaults, which are the names of CTS2.0.
func NewConfig() *Config {
	return &Config{
		Exchange:     "X.OBS",
		RoutingKey:   "R.OBS.{CCCC}.{level}.{IIIII}.{Type}",
		CommandQueue: "Q.OBS_CTL.{CCCC}.{IIIII}",
		CommandKey:   "R.OBS_CTL.{CCCC}.{level}.{IIIII}.{Type}",
		Heartbeat:    plugins.Duration(30 * time.Second),
	}
}

// maxName is the most bytes that AMQP has room for in a name, a routing key or a header's name.
const maxName = 255

// Validate implements plugins.SinkConfig.
func (c *Config) Validate() error {
	errs := []error{c.Login.Validate(), c.TLS.Validate(), c.validateURLs()}
	if c.Username == "" && (c.CertFile == "" || c.Password != "" || c.PasswordFile != "") {
		errs = append(errs, errors.New("username: required, unless a client certificate (cert_file) logs in without a password"))
	}
	if len(c.Exchange) > maxName {
		errs = append(errs, fmt.Errorf("exchange: longer than AMQP's %d bytes", maxName))
	}
	for _, setting := range [][2]string{{"routing_key", c.RoutingKey}, {"command_queue", c.CommandQueue}, {"command_key", c.CommandKey}} {
		if err := validateName(setting[1]); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", setting[0], err))
		}
	}
	if c.CommandQueue == "" {
		errs = append(errs, fmt.Errorf("command_queue: must name a queue, such as %q", NewConfig().CommandQueue))
	}
	if beat := c.Heartbeat.Std(); beat < time.Second || beat > time.Hour {
		errs = append(errs, fmt.Errorf("heartbeat: %v is not between 1s and 1h", beat))
	}
	return errors.Join(errs...)
}

func (c *Config) validateURLs() error {
	if len(c.URLs) == 0 {
		return errors.New(`urls: required, such as ["amqps://mq.example:5671/"]`)
	}
	var errs []error
	for i, text := range c.URLs {
		if _, err := parseBroker(text); err != nil {
			errs = append(errs, fmt.Errorf("urls: entry %d %w", i+1, err))
		}
	}
	if errs == nil && c.TLS != (plugins.TLS{}) && !slices.ContainsFunc(c.brokers(), func(b broker) bool { return b.secure }) {
		return errors.New("urls: there are TLS settings, but amqp:// is not encrypted; write amqps://")
	}
	return errors.Join(errs...)
}

// Traits names the brokers, and tells the gateway that compression and commands are possible.
func (c *Config) Traits() plugins.Traits {
	traits := plugins.Traits{Encoding: true, Commands: true, Forgets: true}
	for _, b := range c.brokers() {
		traits.Endpoints = append(traits.Endpoints, b.name)
	}
	return traits
}

// broker is one entry of urls.
type broker struct {
	name, host, addr, vhost string
	secure                  bool
}

func (c *Config) brokers() []broker {
	brokers := make([]broker, len(c.URLs))
	for i, text := range c.URLs {
		brokers[i], _ = parseBroker(text) // Validate reports a bad one
	}
	return brokers
}

// parseBroker never quotes the text, in which someone may have put a password.
func parseBroker(text string) (broker, error) {
	// A password with a slash or a hash in it parses as host and path, so look before parsing.
	if strings.Contains(text, "@") {
		return broker{}, errors.New("holds a user name or password; give them as username and password_file")
	}
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || u.Scheme != "amqp" && u.Scheme != "amqps" {
		return broker{}, errors.New("is not of the form amqps://host:5671/vhost or amqp://host:5672/vhost")
	}
	if u.RawQuery != "" || u.Fragment != "" {
		return broker{}, errors.New("has a ? or # part; TLS and the heartbeat have settings of their own")
	}
	b := broker{name: u.String(), host: u.Hostname(), vhost: cmp.Or(strings.TrimPrefix(u.Path, "/"), "/"), secure: u.Scheme == "amqps"}
	port := cmp.Or(u.Port(), map[string]string{"amqp": "5672", "amqps": "5671"}[u.Scheme])
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return broker{}, errors.New("has a port that is not between 1 and 65535")
	}
	if len(b.vhost) > maxName {
		return broker{}, fmt.Errorf("has a virtual host longer than AMQP's %d bytes", maxName)
	}
	b.addr = net.JoinHostPort(b.host, port)
	return b, nil
}
