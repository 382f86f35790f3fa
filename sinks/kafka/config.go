// Package kafka is the sink that produces to Apache Kafka, and takes commands from a topic.
package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"stationgate/plugins"
)

// Config is the settings of a Kafka sink.
type Config struct {
	Brokers    []string     `toml:"brokers"` // any few of one cluster
	Topic      string       `toml:"topic"`   // a template
	Key        string       `toml:"key"`     // a template
	Codec      string       `toml:"codec"`
	MaxMessage plugins.Size `toml:"max_message"`

	CommandTopic string `toml:"command_topic"`
	CommandGroup string `toml:"command_group"` // by default stationgate.<station>.<sink>

	UseTLS bool   `toml:"tls"`  // any setting of plugins.TLS implies it
	SASL   string `toml:"sasl"` // the mechanism, when there is a username
	plugins.Login
	plugins.TLS
}

const (
	saslPlain    = "plain"
	saslSCRAM256 = "scram-sha-256"
	saslSCRAM512 = "scram-sha-512"

	defaultPort = "9092"
)

// NewConfig returns the defaults. The largest message is what a broker takes by default.
func NewConfig() *Config {
	return &Config{Key: "{IIIII}", Codec: "snappy", MaxMessage: 1 << 20, CommandTopic: "obs-ctl", SASL: saslSCRAM512}
}

// Traits says that the sink can bring commands. A cluster is one endpoint, since only the
// cluster can say which broker takes a partition.
func (c *Config) Traits() plugins.Traits {
	return plugins.Traits{Endpoints: []string{strings.Join(c.Brokers, ",")}, Commands: true, Forgets: true}
}

// Validate reports every setting that is wrong.
func (c *Config) Validate() error {
	errs := []error{c.Login.Validate(), c.TLS.Validate()}
	bad := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }

	if len(c.Brokers) == 0 {
		bad(`brokers: required, such as ["kafka1.example:9092"]`)
	}
	for i, broker := range c.Brokers {
		if !isAddress(broker) { // not shown, as it may be a URL with a password
			bad(`brokers: entry %d is not a host and port, such as "kafka1.example:9092"; give each broker an entry of its own`, i+1)
		}
	}
	sample := plugins.NewEnvelope("", nil)
	if topic, err := plugins.ParseTemplate(c.Topic); err != nil {
		bad("topic: %w", err)
	} else if c.Topic == "" {
		bad(`topic: required, such as "obs" or "obs.{kind}"`)
	} else if !isTopic(topic.Expand(&sample, topicWord)) {
		bad("topic: %q %s", c.Topic, topicRule)
	}
	if _, err := plugins.ParseTemplate(c.Key); err != nil {
		bad("key: %w", err)
	} else if c.Key == "" {
		bad(`key: required, since only records with the same key stay in order; the default is "{IIIII}"`)
	}
	if !isTopic(c.CommandTopic) {
		bad("command_topic: %q %s", c.CommandTopic, topicRule)
	} else if c.CommandTopic == c.Topic {
		bad("command_topic: must differ from topic, or bulletins would be run as commands")
	}
	if _, ok := codecs()[strings.ToLower(c.Codec)]; !ok {
		bad("codec: %q is not one of %v", c.Codec, slices.Sorted(maps.Keys(codecs())))
	}
	if c.MaxMessage < 4<<10 || c.MaxMessage > 64<<20 {
		bad("max_message: %v is not between 4 KiB and 64 MiB", c.MaxMessage)
	}
	if known := []string{saslPlain, saslSCRAM256, saslSCRAM512}; !slices.Contains(known, strings.ToLower(c.SASL)) {
		bad("sasl: %q is not one of %v", c.SASL, known)
	}
	if hasPassword := c.Password != "" || c.PasswordFile != ""; hasPassword != (c.Username != "") {
		bad("username: a login needs both username and password (or password_file)")
	}
	return errors.Join(errs...)
}

func (c *Config) encrypted() bool { return c.UseTLS || c.TLS != plugins.TLS{} }

func (c *Config) commandGroup(env plugins.Env) string {
	return cmp.Or(c.CommandGroup, "stationgate."+env.Station.ID+"."+env.Name)
}

func isAddress(broker string) bool {
	host, port, err := net.SplitHostPort(broker)
	if err != nil && !strings.Contains(broker, ":") {
		host, port, err = broker, defaultPort, nil
	}
	number, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && number > 0 && host != "" && !strings.ContainsAny(host, "/@, ")
}

const topicRule = "is not a topic's name: use up to 249 letters, digits, dots, hyphens and underscores"

func isTopic(name string) bool {
	return name != "." && name != ".." && len(name) <= 249 && topicWord(name) == name
}

// topicWord makes a header's value fit for a topic's name. Dots stay, for the sake of Type.
func topicWord(value string) string {
	return cmp.Or(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, value), "_")
}
