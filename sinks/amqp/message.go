package amqp

import (
	"fmt"
	"math"
	"strconv"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// message puts an envelope in AMQP's terms. It refills headers, so that one table serves every message.
func message(e *plugins.Envelope, headers amqp091.Table) amqp091.Publishing {
	clear(headers)
	for _, h := range e.SentHeaders() {
		headers[h.Name] = h.Value
	}
	priority, _ := strconv.ParseUint(e.Get(plugins.Priority), 10, 8) // what is no number ranks lowest
	return amqp091.Publishing{
		Headers:         headers,
		Body:            e.Body,
		ContentEncoding: e.Encoding,
		DeliveryMode:    amqp091.Persistent,
		Priority:        uint8(priority),
		MessageId:       e.Get(plugins.UUID),
		Expiration:      expiration(e.TTL),
	}
}

// maxTTL, about 49 days, is the longest expiration that every RabbitMQ takes.
const maxTTL = math.MaxUint32 * time.Millisecond

// expiration returns a lifetime in milliseconds, rounded up, since "0" would expire at once. A lifetime too
// long for RabbitMQ becomes unlimited, so that nothing is lost.
func expiration(ttl time.Duration) string {
	if ttl == 0 || ttl > maxTTL {
		return ""
	}
	return strconv.FormatInt(max(1, (ttl+time.Millisecond-1).Milliseconds()), 10)
}

// fits returns an error if a message cannot be written in AMQP. Publishing it would break the connection.
func fits(e *plugins.Envelope, key string, frameSize int) error {
	if len(key) > broker.MaxAMQPName {
		return fmt.Errorf("its routing key has %d bytes, and AMQP allows %d", len(key), broker.MaxAMQPName)
	}
	if id := e.Get(plugins.UUID); len(id) > broker.MaxAMQPName {
		return fmt.Errorf("its UUID has %d bytes, and AMQP allows %d", len(id), broker.MaxAMQPName)
	}
	// The headers share one frame with the other properties. Each costs two lengths and a type.
	const properties, perHeader = 512, 6
	size := properties
	for _, h := range e.Headers {
		if len(h.Name) > broker.MaxAMQPName {
			return fmt.Errorf("the name of its header %.20q... has %d bytes, and AMQP allows %d", h.Name, len(h.Name), broker.MaxAMQPName)
		}
		size += perHeader + len(h.Name) + len(h.Value)
	}
	if frameSize > 0 && size > frameSize {
		return fmt.Errorf("its headers take %d bytes, and the broker's frame_max is %d", size, frameSize)
	}
	return nil
}
