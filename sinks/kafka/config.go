// Package kafka is the sink that produces to Apache Kafka, and takes commands from a topic.
// Of this module it imports only the contract and package broker.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// Config is the settings of a Kafka sink.
type Config struct {
	broker.Kafka
	Topic      string       `toml:"topic"` // a template
	Key        string       `toml:"key"`   // a template
	Codec      string       `toml:"codec"`
	MaxMessage plugins.Size `toml:"max_message"`

	CommandTopic string `toml:"command_topic"`
	CommandGroup string `toml:"command_group"` // by default stationgate.<station>.<sink>
}

// NewConfig returns the defaults. The largest message is what a broker takes by default.
func NewConfig() *Config {
	return &Config{Key: "{IIIII}", Codec: "snappy", MaxMessage: 1 << 20, CommandTopic: "obs-ctl", Kafka: broker.NewKafka()}
}

// Traits says that the sink can bring commands. A cluster is one endpoint, since only the
// cluster can say which broker takes a partition.
func (c *Config) Traits() plugins.Traits {
	return plugins.Traits{Endpoints: []string{strings.Join(c.Brokers, ",")}, Commands: true, Bundles: plugins.SuitsBundles(c.Topic + c.Key)}
}

// Validate reports every setting that is wrong.
func (c *Config) Validate() error {
	errs := []error{c.Kafka.Validate()}
	bad := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }

	sample := plugins.NewEnvelope("", nil)
	if topic, err := plugins.ParseTemplate(c.Topic); err != nil {
		bad("topic: %w", err)
	} else if c.Topic == "" {
		bad(`topic: required, such as "obs" or "obs.{kind}"`)
	} else if !broker.IsTopic(topic.Expand(&sample, topicWord)) {
		bad("topic: %q %s", c.Topic, broker.TopicRule)
	}
	if _, err := plugins.ParseTemplate(c.Key); err != nil {
		bad("key: %w", err)
	} else if c.Key == "" {
		bad(`key: required, since only records with the same key stay in order; the default is "{IIIII}"`)
	}
	if !broker.IsTopic(c.CommandTopic) {
		bad("command_topic: %q %s", c.CommandTopic, broker.TopicRule)
	} else if c.CommandTopic == c.Topic {
		bad("command_topic: must differ from topic, or bulletins would be run as commands")
	}
	if _, ok := codecs()[strings.ToLower(c.Codec)]; !ok {
		bad("codec: %q is not one of %v", c.Codec, slices.Sorted(maps.Keys(codecs())))
	}
	if c.MaxMessage < 4<<10 || c.MaxMessage > 64<<20 {
		bad("max_message: %v is not between 4 KiB and 64 MiB", c.MaxMessage)
	}
	return errors.Join(errs...)
}

// topicWord makes a header's value fit for a topic's name. Dots stay, for the sake of Type.
func topicWord(value string) string { return cmp.Or(broker.SafeName(value), "_") }

// topicFor returns the topic that an envelope goes to.
func topicFor(e *plugins.Envelope, topic plugins.Template) string {
	if e.Bundle {
		return topic.Expand(e, topicWord) + plugins.BundleSuffix
	}
	return topic.Expand(e, topicWord)
}

// Check logs in and looks for the topic, when live. It produces nothing.
func (c *Config) Check(ctx context.Context, env plugins.Env, live bool) (notes []string, err error) {
	if c.ExposesPassword() {
		notes = append(notes, "the password travels unencrypted: set tls = true, or use SCRAM")
	}
	if !live {
		_, err := c.ClientConfig()
		return notes, err
	}
	cl, err := c.Dial(ctx, env.Station.ID)
	if err != nil {
		return notes, fmt.Errorf("brokers: %w", err)
	}
	defer cl.Close()
	if strings.Contains(c.Topic, "{") {
		return append(notes, "connected; the topic is a template, so each is looked for when first used"), nil
	}
	topic := c.Topic
	if env.Bundle {
		topic += plugins.BundleSuffix
	}
	n, err := cl.Partitions(ctx, topic)
	if err != nil {
		return notes, fmt.Errorf("topic: %w", err)
	}
	return append(notes, fmt.Sprintf("connected; topic %s has %d partitions", topic, n)), nil
}
