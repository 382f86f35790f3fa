// Package kafka is the input that reads Kafka topics in a consumer group, for a receiver.
//
// It hands records over as they came, and moves the group's position past one only once the gateway has synced it.
// It makes no topic.
//
// Of this module it imports only the contract and package broker.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// Config is the settings of a Kafka input.
type Config struct {
	broker.Kafka
	plugins.Receiving
	Topics       []string `toml:"topics"`
	Group        string   `toml:"group"` // by default stationgate.<input>
	Key          string   `toml:"key"`   // tells where a record's key names its sender
	CommandTopic string   `toml:"command_topic"`
}

// NewConfig returns the defaults, which are those of the Kafka sink.
func NewConfig() *Config {
	return &Config{Kafka: broker.NewKafka(), Key: "{IIIII}", CommandTopic: "obs-ctl"}
}

// Validate implements plugins.InputConfig.
func (c *Config) Validate() error {
	errs := []error{c.Kafka.Validate()}
	bad := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	if len(c.Topics) == 0 {
		bad(`topics: required, such as ["obs"]`)
	}
	for _, topic := range c.Topics {
		if !broker.IsTopic(topic) {
			bad("topics: %q %s", topic, broker.TopicRule)
		}
	}
	if !broker.IsTopic(c.CommandTopic) {
		bad("command_topic: %q %s", c.CommandTopic, broker.TopicRule)
	} else if slices.Contains(c.Topics, c.CommandTopic) {
		bad("command_topic: must not be one of topics, or commands would be read as bulletins")
	}
	if _, err := plugins.ParseTemplate(c.Key); err != nil {
		bad("key: %w", err)
	}
	return errors.Join(errs...)
}

func (c *Config) group(input string) string { return cmp.Or(c.Group, "stationgate."+input) }

// Check logs in and looks for the topics and the group, when live. It does not join the group.
func (c *Config) Check(ctx context.Context, env plugins.Env, live bool) (notes []string, err error) {
	if c.ExposesPassword() {
		notes = append(notes, "the password travels unencrypted: set tls = true, or use SCRAM")
	}
	if !live {
		_, err := c.ClientConfig()
		return notes, err
	}
	cl, err := c.Dial(ctx, clientName)
	if err != nil {
		return notes, fmt.Errorf("brokers: %w", err)
	}
	defer cl.Close()
	var errs []error
	look := func(setting, topic string) {
		if n, err := cl.Partitions(ctx, topic); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", setting, err))
		} else {
			notes = append(notes, fmt.Sprintf("connected; topic %s has %d partitions", topic, n))
		}
	}
	for _, topic := range c.Topics {
		look("topics", topic)
	}
	if c.Repair {
		look("command_topic", c.CommandTopic)
	}
	group := c.group(env.Name)
	switch members, err := countMembers(ctx, cl, group); {
	case kerr.IsRetriable(err): // A new cluster has no coordinator until some group is first used.
		notes = append(notes, fmt.Sprintf("the cluster cannot tell of group %s yet: %v", group, err))
	case err != nil:
		errs = append(errs, fmt.Errorf("group: cannot look at %s; may this user read it? (%w)", group, err))
	default:
		notes = append(notes, fmt.Sprintf("members of group %s, which share those partitions: %d", group, members))
	}
	return notes, errors.Join(errs...)
}

func countMembers(ctx context.Context, cl broker.KafkaClient, group string) (int, error) {
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = []string{group}
	reply, err := request.RequestWith(ctx, cl)
	if err != nil || len(reply.Groups) == 0 {
		return 0, err
	}
	if err := kerr.ErrorForCode(reply.Groups[0].ErrorCode); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return 0, err
	}
	return len(reply.Groups[0].Members), nil
}
