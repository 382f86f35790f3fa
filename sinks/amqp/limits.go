package amqp

import (
	"errors"
	"fmt"
	"slices"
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
	permitted map[string]bool // keys that have passed; nil until some key has been forbidden
	forbidden map[string]bool
}

// maxPermitted bounds the memory that a template with a new key for every bulletin can take.
const maxPermitted = 1 << 14

// learn records the limit that made the broker close the channel. It reports whether one of the unanswered
// bulletins broke that limit. If so, sending them again cannot fail in the same way.
func (l *limits) learn(cause error, unanswered []*pending) bool {
	said, _ := errors.AsType[broker.AMQPError](cause)
	switch {
	case len(unanswered) == 0:
		return false
	case said.Code == amqp091.PreconditionFailed:
		_, number, _ := strings.Cut(said.Reason, " max size ") // message size 9 is larger than configured max size 8
		size, err := strconv.Atoi(number)
		if err != nil || size <= 0 || !slices.ContainsFunc(unanswered, func(m *pending) bool { return len(m.envelope.Body) > size }) {
			return false
		}
		l.maxSize = size
		return true
	case said.Code != amqp091.AccessRefused || !strings.Contains(said.Reason, "access to topic '"):
		return false
	}
	// The reason quotes the key, but may be cut short. So a key counts as forbidden only if its bulletin was sent
	// alone.
	if len(unanswered) > 1 || l.permitted == nil {
		l.permitted = map[string]bool{}
	}
	if len(unanswered) == 1 {
		if l.forbidden == nil {
			l.forbidden = map[string]bool{}
		}
		l.forbidden[unanswered[0].key] = true
		delete(l.permitted, unanswered[0].key)
	}
	return true
}

// untried reports whether the broker may forbid a key: it has forbidden another, and this one has not passed
// since.
func (l *limits) untried(key string) bool { return l.permitted != nil && !l.permitted[key] }

func (l *limits) permit(key string) {
	if len(l.permitted) == maxPermitted {
		clear(l.permitted)
	}
	l.permitted[key] = true
}

// refusal returns the answer for a bulletin that must not be sent or is known not to pass, or nil.
func (s *sink) refusal(m *pending) error {
	if m.envelope.Withdrawn() {
		return plugins.ErrWithdrawn
	}
	if err := fits(m.envelope, m.key, s.publisher.conn.Config.FrameSize); err != nil {
		return plugins.Never(err)
	}
	if size, limit := len(m.envelope.Body), s.limits.maxSize; limit > 0 && size > limit {
		return plugins.Never(fmt.Errorf("it has %d bytes, and the broker's max_message_size is %d", size, limit))
	}
	if !s.limits.forbidden[m.key] {
		return nil
	}
	err := fmt.Errorf("the broker's topic permissions forbid the key %s", m.key)
	if station := m.envelope.Get(plugins.IIIII); !s.env.Station.Serves(station) {
		return plugins.Never(fmt.Errorf("%w, and %s is not a station of this gateway: check the device's station id", err, station))
	}
	return plugins.Later(err)
}
