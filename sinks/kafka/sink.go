package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

const (
	// linger lets the records of one Send share a batch, and so compress. Send cuts it short.
	linger = 5 * time.Millisecond
	// slowestRequest is the longest that the client allows. The gateway's own deadline, which
	// watches progress, is the one that ends a dead connection.
	slowestRequest = 15 * time.Minute
)

type sink struct {
	config     Config
	env        plugins.Env
	client     broker.KafkaClient
	topic, key plugins.Template
	ended      context.Context        // has already ended; see flush
	queues     map[string]*topicQueue // by topic; only Send uses the map
	unstamped  atomic.Bool            // the broker has refused this machine's clock
}

// Open logs in, and gets the producer id that makes the client's own retries idempotent.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	topic, topicErr := plugins.ParseTemplate(c.Topic)
	key, keyErr := plugins.ParseTemplate(c.Key)
	if err := errors.Join(topicErr, keyErr); err != nil {
		return nil, err
	}
	cl, err := c.Dial(ctx, env.Station.ID,
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.AllowIdempotentProduceCancellation(),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(topic string) func(*kgo.Record, int) int {
			return kgo.StickyKeyPartitioner(nil).ForTopic(topic).Partition // Java's hash, and no keyless records
		})),
		codecs()[strings.ToLower(c.Codec)],
		kgo.ProducerBatchMaxBytes(int32(c.MaxMessage)),
		kgo.ProducerLinger(linger),
		kgo.MaxBufferedRecords(math.MaxInt32), // the gateway's window is the limit
		kgo.UnknownTopicRetries(1),
		kgo.RequestTimeoutOverhead(slowestRequest),
	)
	if err != nil {
		return nil, err
	}
	if _, _, err := cl.ProducerID(ctx); err != nil {
		cl.Close()
		return nil, fmt.Errorf("ask for a producer id (is the address that the broker advertises reachable, and may this user write?): %w", err)
	}
	ended, end := context.WithCancel(context.Background())
	end()
	return &sink{config: *c, env: env, client: cl, topic: topic, key: key, ended: ended, queues: map[string]*topicQueue{}}, nil
}

// Send hands the records to the client, which answers for each from one goroutine, in order within a
// partition.
func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	defer s.flush()
	stamp := s.timestamp()
	var q *topicQueue
	for i := range batch {
		if err := ctx.Err(); err != nil {
			return err
		}
		e := &batch[i]
		if topic := s.topic.Expand(e, topicWord); q == nil || q.topic != topic {
			q = s.queueFor(ctx, topic)
		}
		key := s.key.Expand(e, func(value string) string { return value })
		size := recordSize(e, key)
		if size > int64(s.config.MaxMessage) {
			answer(i, plugins.Never(fmt.Errorf("at %v with its headers, it is larger than max_message, %v", plugins.Size(size), s.config.MaxMessage)))
			continue
		}
		alone, err := q.reserve(ctx, size, s.flush)
		if err != nil {
			return err
		}
		if e.Withdrawn() {
			q.release(size)
			answer(i, plugins.ErrWithdrawn)
			continue
		}
		record, q := newRecord(e, key), q
		record.Topic, record.Timestamp = q.topic, stamp
		s.client.Produce(q.ctx, &record.Record, func(_ *kgo.Record, err error) {
			if err != nil {
				err = s.answerFor(q, err, size, alone)
			}
			answer(i, err)
			q.release(size)
			record.release()
		})
	}
	return nil
}

// flush ends the linger. A Flush whose context has ended starts the sending, and does not wait for it.
func (s *sink) flush() { _ = s.client.Flush(s.ended) }

// timestamp returns the time for new records, or Kafka's "none" (-1) when the clock is wrong. A broker refuses
// a record from the future, and its retention would delete one from 1970 at once.
func (s *sink) timestamp() time.Time {
	if now := time.Now(); plugins.ClockIsSet(now) && !s.unstamped.Load() {
		return now
	}
	return time.UnixMilli(-1)
}

func (s *sink) queueFor(ctx context.Context, topic string) *topicQueue {
	q := s.queues[topic]
	if q == nil {
		q = newTopicQueue(ctx, topic)
		s.queues[topic] = q
	}
	return q
}

// answerFor turns the client's error into the gateway's answer.
func (s *sink) answerFor(q *topicQueue, err error, size int64, alone bool) error {
	if q.ctx.Err() != nil {
		return plugins.ErrWithdrawn
	}
	q.cancel()
	problem := broker.ExplainTopic(q.topic, err)
	switch {
	case isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		if alone {
			return plugins.Never(fmt.Errorf("at %v with its headers, it is too large for %w", plugins.Size(size), problem))
		}
		q.halveLimit() // the broker judged a whole batch, so it is not yet known which record is to blame
		return plugins.ErrWithdrawn
	case errors.Is(err, kerr.InvalidTimestamp):
		if !s.unstamped.Swap(true) {
			s.env.Log.Warn("the broker refuses this machine's clock; sending records without a timestamp")
		}
	case isAny(err, kerr.UnknownTopicOrPartition, kerr.TopicAuthorizationFailed, kerr.InvalidTopicException,
		kerr.InvalidRecord, kerr.PolicyViolation):
	default:
		// This includes a topic that was deleted and made again, which only a new client will write to.
		return problem
	}
	return plugins.Later(problem)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func (s *sink) Close() error {
	s.client.Close()
	return nil
}
