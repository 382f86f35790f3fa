package amqp

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// limits is what the broker has been seen to refuse. RabbitMQ announces neither its largest message nor
// a user's topic permissions: it closes the channel on the first message that breaks them.
type limits struct {
	maxSize   int             // 0 until a message has been too large
	largest   int             // the largest body that has passed
	permitted map[string]bool // keys that have passed
	forbids   bool            // some key has been forbidden
}

// safeSize is a body that no broker is expected to find too large.
const safeSize = 64 << 10

// untried reports whether the broker may close the channel because of a bulletin.
func (l *limits) untried(m *pending) bool {
	return len(m.envelope.Body) > max(l.largest, safeSize) || l.forbids && !l.permitted[m.key]
}

// pass records that the broker has confirmed a bulletin.
func (l *limits) pass(m *pending) {
	if l.largest = max(l.largest, len(m.envelope.Body)); !l.forbids {
		return
	}
	if len(l.permitted) == maxRemembered {
		clear(l.permitted)
	}
	l.permitted[m.key] = true
}

// blame returns the bulletin for which the broker closed a channel, and its answer, and records the limit.
// It returns nil if no single bulletin was the cause.
func (s *sink) blame(cause error, unanswered []*pending) (*pending, error) {
	said, _ := errors.AsType[broker.AMQPError](cause)
	_, number, _ := strings.Cut(said.Reason, " max size ") // message size 9 is larger than configured max size 8
	size, _ := strconv.Atoi(number)
	_, quoted, forbidden := strings.Cut(said.Reason, "access to topic '")
	quoted = strings.TrimSuffix(quoted, "...") // A long reason is cut short, perhaps within the key.
	for _, m := range unanswered {
		switch key := m.key + "'"; {
		case said.Code == amqp091.PreconditionFailed && size > 0 && len(m.envelope.Body) > size:
			s.limits.maxSize = size
			return m, s.refusal(m)
		case said.Code == amqp091.AccessRefused && forbidden && (strings.HasPrefix(quoted, key) || strings.HasPrefix(key, quoted)):
			s.limits.forbids = true
			delete(s.limits.permitted, m.key)
			err := fmt.Errorf("the broker's topic permissions forbid the key %s", m.key)
			if station := m.envelope.Get(plugins.IIIII); !s.env.Station.Serves(station) && !m.envelope.Withdrawn() {
				return m, plugins.Never(fmt.Errorf("%w, and %s is not a station of this gateway: check the device's station id", err, station))
			}
			return m, plugins.Later(err)
		}
	}
	return nil, nil
}

// refusal returns the answer for a bulletin that must not be sent or is known not to pass, or nil.
func (s *sink) refusal(m *pending) error {
	if m.envelope.Withdrawn() {
		return plugins.ErrWithdrawn
	}
	if err := fits(m.envelope, m.key, s.shared.Config.FrameSize); err != nil {
		return plugins.Never(err)
	}
	if size, limit := len(m.envelope.Body), s.limits.maxSize; limit > 0 && size > limit {
		return plugins.Never(fmt.Errorf("it has %d bytes, and the broker's max_message_size is %d", size, limit))
	}
	return nil
}
