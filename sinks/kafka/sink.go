package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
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
	// copyTime is how long a broker may wait for its replicas, before the client asks again. The broker takes
	// one request of a connection at a time, so this is how long one topic can delay the others.
	copyTime = 500 * time.Millisecond
	// refusedTries is how often the client offers a batch that was certainly not stored, about once a second.
	// After that the gateway probes with one bulletin, which costs a metered link far less.
	refusedTries = 5
)

type sink struct {
	config     Config
	env        plugins.Env
	client     broker.KafkaClient
	topic, key plugins.Template
	ended      context.Context // has already ended; see flush
	rounds     rounds

	clock    atomic.Pointer[reading]
	mistimed atomic.Bool // the broker has refused a timestamp since clock was read
	noQuorum bool        // the controller does not tell the time; only Send uses it

	mu     sync.Mutex             // guards what is in each queue
	queues map[string]*topicQueue // by topic; only Send uses the map
}

// Open logs in, and gets the producer id that makes the client's own retries idempotent.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	topic, topicErr := plugins.ParseTemplate(c.Topic)
	key, keyErr := plugins.ParseTemplate(c.Key)
	if err := errors.Join(topicErr, keyErr); err != nil {
		return nil, err
	}
	s := &sink{config: *c, env: env, topic: topic, key: key, queues: map[string]*topicQueue{}}
	s.rounds.open = map[partitionID]*round{}
	cl, err := c.Metered(env.Monitor).Dial(ctx, env.Station.ID,
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(s.rounds.partitioner)),
		codecs()[strings.ToLower(c.Codec)],
		kgo.ProducerBatchMaxBytes(int32(c.MaxMessage)),
		kgo.ProducerLinger(linger),
		kgo.MaxBufferedRecords(math.MaxInt32), // the gateway's window is the limit
		kgo.UnknownTopicRetries(1),
		kgo.RecordRetries(refusedTries),
		kgo.ProduceRequestTimeout(copyTime),
		kgo.WithLogger(&replicaWatch{monitor: env.Monitor, short: map[string][]string{}}),
		kgo.RequestTimeoutOverhead(slowestRequest),
	)
	if err != nil {
		return nil, err
	}
	if _, _, err := cl.ProducerID(ctx); err != nil {
		cl.Close()
		return nil, broker.MarkKafkaRefusal(
			fmt.Errorf("ask for a producer id (is the address that the broker advertises reachable, and may this user write?): %w", err))
	}
	ended, end := context.WithCancel(context.Background())
	end()
	s.client, s.ended = cl, ended
	return s, nil
}

// Send hands the records to the client, which answers for each from one goroutine, in order within a
// partition.
func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	defer s.flush()
	var (
		q        *topicQueue
		clockErr error
	)
	for i := range batch {
		if err := ctx.Err(); err != nil {
			return err
		}
		e := &batch[i]
		if topic := topicFor(e, s.topic); q == nil || q.topic != topic {
			q, clockErr = s.queueFor(topic), s.readClock(ctx, topic)
		}
		key := s.key.Expand(e, func(value string) string { return value })
		switch size := recordSize(e, key); {
		case size > int64(s.config.MaxMessage):
			answer(i, plugins.Never(fmt.Errorf("at %v with its headers, it is larger than max_message, %v", plugins.Size(size), s.config.MaxMessage)))
		case clockErr != nil:
			answer(i, s.answerFor(q.topic, clockErr))
		default:
			s.mu.Lock()
			s.produce(q, job{e, key, size, i, answer})
			s.mu.Unlock()
		}
	}
	return nil
}

// flush ends the linger. A Flush whose context has ended starts the sending, and does not wait for it.
func (s *sink) flush() { _ = s.client.Flush(s.ended) }

func (s *sink) queueFor(topic string) *topicQueue {
	if s.queues[topic] == nil {
		s.queues[topic] = newTopicQueue(topic)
	}
	return s.queues[topic]
}

// produce gives a bulletin to the client, unless it has to wait for the topic's limit.
func (s *sink) produce(q *topicQueue, j job) {
	switch {
	case j.envelope.Withdrawn():
		j.answer(j.index, plugins.ErrWithdrawn)
	case len(q.waiting) > 0 || q.inFlight > 0 && q.inFlight+j.size > q.limit:
		q.waiting = append(q.waiting, j)
	default:
		q.inFlight += j.size
		record, alone := newRecord(j.envelope, j.key), j.size >= q.limit
		record.Topic, record.Timestamp = q.topic, s.clock.Load().now()
		ctx := context.WithValue(context.Background(), attemptKey{}, j.envelope.Attempt)
		s.client.Produce(ctx, &record.Record, func(_ *kgo.Record, err error) { s.settle(q, j, record, alone, err) })
	}
}

// settle answers for a record. alone says that nothing else was in flight to its topic.
func (s *sink) settle(q *topicQueue, j job, record *record, alone bool, err error) {
	r, _ := record.Context.(*round) // nil if the topic was never found
	record.release()
	first := r == nil || r.Err() == nil // to fail in its round
	if err != nil && r != nil {
		r.end()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch tooLarge := isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge); {
	case err == nil:
	case tooLarge && alone:
		err = plugins.Never(fmt.Errorf("at %v with its headers, it is too large for %w", plugins.Size(j.size), broker.ExplainTopic(q.topic, err)))
	case tooLarge && first:
		// The broker judged a whole batch, so it is not yet known which record is to blame.
		q.limit, err = min(q.limit, q.inFlight/2), plugins.ErrWithdrawn
	case tooLarge || j.envelope.Withdrawn() || errors.Is(err, context.Canceled) || !first && errors.Is(err, kerr.InvalidRecord):
		err = plugins.ErrWithdrawn
	default:
		err = s.answerFor(q.topic, err)
	}
	j.answer(j.index, err)
	if r != nil {
		s.rounds.leave(r)
	}
	if q.inFlight -= j.size; q.inFlight == 0 { // Going on only when all are answered keeps batches large.
		waiting := q.waiting
		q.waiting = nil
		for i, next := range waiting {
			if s.produce(q, next); len(q.waiting) > 0 {
				q.waiting = waiting[i:]
				break
			}
		}
	}
}

// answerFor turns an error about a topic into the gateway's answer.
func (s *sink) answerFor(topic string, err error) error {
	if errors.Is(err, kgo.ErrRecordRetries) {
		err = fmt.Errorf("the leader of its partition cannot be reached: %w", kerr.LeaderNotAvailable)
	}
	problem := broker.ExplainTopic(topic, err)
	unusable := isAny(err, kerr.UnknownTopicOrPartition, kerr.TopicAuthorizationFailed, kerr.InvalidTopicException)
	switch {
	case errors.Is(err, kerr.UnknownTopicID): // It was deleted and made again, and only a new client will write to it.
		return problem
	case isAny(err, kerr.InvalidRecord, kerr.PolicyViolation), unusable && strings.Contains(s.config.Topic, "{"):
		return plugins.Later(problem)
	case errors.Is(err, kerr.InvalidTimestamp):
		s.mistimed.Store(true)
	case !unusable && !kerr.IsRetriable(err) && !errors.Is(err, errNoTime):
		return problem
	}
	return &plugins.Refusal{Err: problem, Wait: 100 * time.Millisecond} // It is not about this bulletin.
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func (s *sink) Close() error {
	s.client.Close()
	return nil
}
