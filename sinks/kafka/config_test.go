package kafka_test

import (
	"strings"
	"testing"

	"stationgate/sinks/kafka"
)

func newConfig(broker, topic string) *kafka.Config {
	c := kafka.NewConfig()
	c.Brokers, c.Topic = []string{broker}, topic
	return c
}

func TestValidateNamesTheSettingToMend(t *testing.T) {
	for _, broker := range []string{"kafka1", "kafka1:9093", "[::1]:9092"} {
		if err := newConfig(broker, "obs.{kind}.{Type}").Validate(); err != nil {
			t.Errorf("%s: %v", broker, err)
		}
	}
	for want, spoil := range map[string]func(*kafka.Config){
		"brokers: required":       func(c *kafka.Config) { c.Brokers = nil },
		"brokers: entry 1":        func(c *kafka.Config) { c.Brokers = []string{"kafka://user:hunter2@host:9092"} },
		"brokers: entry 2":        func(c *kafka.Config) { c.Brokers = []string{"a", "b:9092,c:9092"} },
		"topic: required":         func(c *kafka.Config) { c.Topic = "" },
		"topic: {station}":        func(c *kafka.Config) { c.Topic = "obs.{station}" },
		`topic: "obs/{kind}"`:     func(c *kafka.Config) { c.Topic = "obs/{kind}" },
		"key: required":           func(c *kafka.Config) { c.Key = "" },
		"command_topic: must":     func(c *kafka.Config) { c.CommandTopic = c.Topic },
		`codec: "brotli"`:         func(c *kafka.Config) { c.Codec = "brotli" },
		"max_message: 1 B":        func(c *kafka.Config) { c.MaxMessage = 1 },
		`sasl: "gssapi"`:          func(c *kafka.Config) { c.SASL = "gssapi" },
		"username: a login needs": func(c *kafka.Config) { c.Password = "hunter2" },
	} {
		c := newConfig("kafka1", "obs")
		spoil(c)
		if err := c.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
