package amqp

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
)

// limits is what the broker has been seen to refuse. RabbitMQ announces neither its largest message nor
// a user's topic permissions: it closes the channel on the first message that breaks them.
type limits struct {
	maxSize   int             // 0 until a message has been too large
	trusted   map[string]bool // keys that have passed; nil until some key has been forbidden
	forbidden map[string]bool
}

// maxTrusted bounds the memory that a template with a new key for every bulletin can take.
const maxTrusted = 1 << 14

// learn reports whether the reason for closing the channel lies in one of the bulletins that it cut off.
// If so, sending them again cannot fail in the same way.
func (l *limits) learn(cause error, cutOff []*flight) bool {
	said, _ := errors.AsType[brokerError](cause)
	switch {
	case len(cutOff) == 0:
		return false
	case said.code == amqp091.PreconditionFailed:
		_, number, _ := strings.Cut(said.reason, " max size ") // message size 9 is larger than configured max size 8
		size, err := strconv.Atoi(number)
		if err != nil || size <= 0 || !slices.ContainsFunc(cutOff, func(f *flight) bool { return len(f.envelope.Body) > size }) {
			return false
		}
		l.maxSize = size
		return true
	case said.code != amqp091.AccessRefused || !strings.Contains(said.reason, "access to topic '"):
		return false
	}
	// The reason quotes the key, but may be cut short. So a key is judged only when it went alone.
	if len(cutOff) > 1 || l.trusted == nil {
		l.trusted = map[string]bool{}
	}
	if len(cutOff) == 1 {
		if l.forbidden == nil {
			l.forbidden = map[string]bool{}
		}
		l.forbidden[cutOff[0].key] = true
		delete(l.trusted, cutOff[0].key)
	}
	return true
}

// doubts reports whether the key might close the channel.
func (l *limits) doubts(key string) bool { return l.trusted != nil && !l.trusted[key] }

func (l *limits) trust(key string) {
	if len(l.trusted) == maxTrusted {
		clear(l.trusted)
	}
	l.trusted[key] = true
}

// refusal returns the answer for a bulletin that is known not to pass, or nil.
func (s *sink) refusal(f *flight) error {
	if err := fits(f.envelope, f.key, s.lane.conn.Config.FrameSize); err != nil {
		return plugins.Never(err)
	}
	if size, limit := len(f.envelope.Body), s.limits.maxSize; limit > 0 && size > limit {
		return plugins.Never(fmt.Errorf("it has %d bytes, and the broker's max_message_size is %d", size, limit))
	}
	if !s.limits.forbidden[f.key] {
		return nil
	}
	err := fmt.Errorf("the broker's topic permissions forbid the key %s", f.key)
	if station := f.envelope.Get(plugins.IIIII); !s.env.Station.Serves(station) {
		return plugins.Never(fmt.Errorf("%w, and %s is not a station of this gateway: check the device's station id", err, station))
	}
	return plugins.Later(err)
}
