package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/plugins"
)

const (
	// linger lets the records of one Send share a batch, and so compress. Send cuts it short.
	linger = 5 * time.Millisecond
	// slowestRequest is the longest that the client allows. The gateway's own deadline, which
	// watches progress, is the one that ends a dead connection.
	slowestRequest = 15 * time.Minute
	// sensibleClock is a time that any clock which has been set is past.
	sensibleClock = 1_735_689_600 // 2025
)

type sink struct {
	config     Config
	env        plugins.Env
	client     client
	topic, key plugins.Template
	promise    func(*kgo.Record, error)
	ended      context.Context
	lanes      map[string]*lane // by topic; only Send uses the map
	unstamped  atomic.Bool      // the broker has refused this machine's clock
}

// Open logs in, and gets the producer id that makes the client's own retries idempotent.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	topic, topicErr := plugins.ParseTemplate(c.Topic)
	key, keyErr := plugins.ParseTemplate(c.Key)
	if err := errors.Join(topicErr, keyErr); err != nil {
		return nil, err
	}
	cl, err := c.connect(ctx, env,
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
		cl.close()
		return nil, fmt.Errorf("ask for a producer id (is the address that the broker advertises reachable, and may this user write?): %w", err)
	}
	ended, end := context.WithCancel(context.Background())
	end()
	s := &sink{config: *c, env: env, client: cl, topic: topic, key: key, ended: ended, lanes: map[string]*lane{}}
	s.promise = s.settle
	return s, nil
}

// Send hands the records to the client, and leaves the answers to settle.
func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	defer s.kick()
	var slab *slab
	defer func() { slab.release() }()
	stamp := s.timestamp()
	var l *lane
	for i := range batch {
		if err := ctx.Err(); err != nil {
			return err
		}
		e := &batch[i]
		if topic := s.topic.Expand(e, topicWord); l == nil || l.topic != topic {
			l = s.lane(ctx, topic)
		}
		key := s.key.Expand(e, func(value string) string { return value })
		size := recordSize(e, key)
		if size > int64(s.config.MaxMessage) {
			answer(i, plugins.Never(fmt.Errorf("at %v with its headers, it is larger than max_message, %v", plugins.Size(size), s.config.MaxMessage)))
			continue
		}
		alone, err := l.enter(size, s.kick)
		if err != nil {
			answer(i, err)
			continue
		}
		if slab.full() {
			slab.release()
			slab = newSlab()
		}
		p := slab.add(e, key)
		p.record.Topic, p.record.Timestamp = l.topic, stamp
		p.lane, p.answer, p.index, p.size, p.alone = l, answer, i, size, alone
		s.client.Produce(l.ctx, &p.record, s.promise)
	}
	return nil
}

// kick ends the linger: a Flush whose context has ended starts the sending, and does not wait.
func (s *sink) kick() { _ = s.client.Flush(s.ended) }

// timestamp is none (-1) when the clock is wrong. A broker refuses a record from the future, and
// its retention would delete one from 1970 at once.
func (s *sink) timestamp() time.Time {
	if now := time.Now(); now.Unix() > sensibleClock && !s.unstamped.Load() {
		return now
	}
	return time.UnixMilli(-1)
}

func (s *sink) lane(ctx context.Context, topic string) *lane {
	l := s.lanes[topic]
	if l == nil || l.spent() {
		l = newLane(ctx, topic, l)
		s.lanes[topic] = l
	}
	return l
}

// settle is called once for each record, from one goroutine, and in order only within a partition.
func (s *sink) settle(r *kgo.Record, err error) {
	p := pendingOf(r)
	if err != nil {
		err = s.judge(p, err)
	}
	p.lane.leave(p.size)
	p.answer(p.index, err)
	p.slab.release()
}

// judge turns the client's error into the gateway's answer.
func (s *sink) judge(p *pending, err error) error {
	l := p.lane
	if l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	problem := explainTopic(l.topic, err)
	switch {
	case isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		if p.alone {
			return plugins.Never(fmt.Errorf("at %v with its headers, it is too large for %w", plugins.Size(p.size), problem))
		}
		l.narrow() // the broker judged a whole batch, so it is not yet known which record is to blame
	case errors.Is(err, kerr.InvalidTimestamp):
		if !s.unstamped.Swap(true) {
			s.env.Log.Warn("the broker refuses this machine's clock; sending records without a timestamp")
		}
	case isAny(err, kerr.UnknownTopicOrPartition, kerr.TopicAuthorizationFailed, kerr.InvalidTopicException,
		kerr.InvalidRecord, kerr.PolicyViolation):
	default:
		// This includes a topic that was deleted and made again, which only a new client will write to.
		return l.fence(problem)
	}
	return l.fence(&plugins.Refusal{Err: problem, Wait: fenceTime})
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

func (s *sink) Close() error {
	s.client.close()
	return nil
}
