package amqp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// checkTimeout is how long each broker gets.
const checkTimeout = 15 * time.Second

// Check implements plugins.Checker. When live it logs in at every broker, all at once, and looks for the
// exchange and the command queue. It publishes nothing, so it cannot try bindings or topic permissions.
func (c *Config) Check(ctx context.Context, env plugins.Env, live bool) ([]string, error) {
	if err := c.CheckFiles(); err != nil || !live {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	brokers := c.Addresses()
	notes, errs := make([][]string, len(brokers)), make([]error, len(brokers))
	var checks sync.WaitGroup
	for i, b := range brokers {
		env := env
		env.Endpoint = i
		checks.Go(func() {
			if notes[i], errs[i] = c.checkBroker(ctx, env, b); errs[i] != nil {
				errs[i] = fmt.Errorf("urls: %s: %w", b.Name, errs[i])
			}
		})
	}
	checks.Wait()
	return slices.Concat(notes...), errors.Join(errs...)
}

func (c *Config) checkBroker(ctx context.Context, env plugins.Env, b broker.AMQPAddress) (notes []string, err error) {
	queue, err := c.commandQueue(env.Station)
	if err != nil {
		return nil, err
	}
	conn, err := c.dial(ctx, env, "check", func(conn *broker.AMQPConn) error {
		if _, err := c.findExchange(conn, env.Bundle); err != nil {
			return err
		}
		notes = append(notes, fmt.Sprintf("%s: logged in to %v %v", b.Name, conn.Properties["product"], conn.Properties["version"]))
		if env.Station.ID == "" { // A receiver has no station, and so no commands.
			return nil
		}
		_, err := conn.Probe(func(ch *amqp091.Channel) error {
			_, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
			return err
		})
		if broker.HasAMQPCode(err, amqp091.NotFound) {
			notes = append(notes, fmt.Sprintf("%s: there is no queue %s, which commands = true needs", b.Name, queue))
			return nil
		}
		return err
	})
	if err == nil {
		conn.Close()
	}
	return notes, err
}
