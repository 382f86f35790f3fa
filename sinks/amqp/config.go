// Package amqp is the sink for RabbitMQ, and the source of the commands that wait there.
//
// A bulletin is published persistent and mandatory, and a stream does not wait for another. It counts as
// delivered when the broker has confirmed it and has not returned it. The sink declares nothing:
// exchanges, queues and bindings belong to the centre.
//
// Of this module it imports only the contract and package broker.
package amqp

import (
	"errors"
	"fmt"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// Config is the settings of an AMQP sink.
type Config struct {
	broker.AMQP
	Exchange     string `toml:"exchange"`
	RoutingKey   string `toml:"routing_key"`
	CommandQueue string `toml:"command_queue"`
	CommandKey   string `toml:"command_key"` // tells where a command's key names its station
}

// heartbeat is long because a station may pay for each packet. Both ends beat twice in that time, which
// keeps a connection open through load balancers that allow 50 s of quiet.
const heartbeat = 90 * time.Second

// NewConfig returns the defaults, which are the names of CTS2.0.
func NewConfig() *Config {
	return &Config{
		Exchange:     "X.OBS",
		RoutingKey:   "R.OBS.{CCCC}.{level}.{IIIII}.{Type}",
		CommandQueue: "Q.OBS_CTL.{CCCC}.{IIIII}",
		CommandKey:   "R.OBS_CTL.{CCCC}.{level}.{IIIII}.{Type}",
		AMQP:         broker.AMQP{Heartbeat: plugins.Duration(heartbeat)},
	}
}

// Validate implements plugins.SinkConfig.
func (c *Config) Validate() error {
	errs := []error{c.AMQP.Validate()}
	if len(c.Exchange) > broker.MaxAMQPName {
		errs = append(errs, fmt.Errorf("exchange: longer than AMQP's %d bytes", broker.MaxAMQPName))
	}
	for _, setting := range [][2]string{{"routing_key", c.RoutingKey}, {"command_queue", c.CommandQueue}, {"command_key", c.CommandKey}} {
		if err := validateName(setting[1]); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", setting[0], err))
		}
	}
	if c.CommandQueue == "" {
		errs = append(errs, fmt.Errorf("command_queue: must name a queue, such as %q", NewConfig().CommandQueue))
	}
	return errors.Join(errs...)
}

// exchangeFor returns the exchange for bundles, or that for single bulletins.
func (c *Config) exchangeFor(bundles bool) string {
	if bundles {
		return c.Exchange + plugins.BundleExchange
	}
	return c.Exchange
}

// Traits names the brokers, and tells the gateway that compression, commands and bundles are possible.
func (c *Config) Traits() plugins.Traits {
	traits := plugins.Traits{Encoding: true, Commands: true, Bundles: c.Exchange != "" && plugins.SuitsBundles(c.RoutingKey)}
	for _, b := range c.Addresses() {
		traits.Endpoints = append(traits.Endpoints, b.Name)
	}
	return traits
}
