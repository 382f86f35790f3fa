package kafka

import (
	"context"
	"math"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/plugins"
)

// A topicQueue limits the bytes in flight to one topic. There is no limit until the broker has refused a batch
// for its size.
type topicQueue struct {
	topic           string
	waiting         []job
	inFlight, limit int64
}

func newTopicQueue(topic string) *topicQueue { return &topicQueue{topic: topic, limit: math.MaxInt64} }

// job is a bulletin that has yet to be answered.
type job struct {
	envelope *plugins.Envelope
	key      string
	size     int64
	index    int
	answer   plugins.Answer
}

// A round is the records that the client holds for one partition, and their context.
//
// When the client fails a record, it fails all that it holds for that partition. But it reports that a moment
// later, and would send a record that it is given meanwhile, out of order. So a failure ends the round, which
// makes the client drop such records too. The next round begins when all are answered.
type round struct {
	context.Context
	end       context.CancelFunc
	partition partitionID
	records   int
}

type partitionID struct {
	topic  string
	number int
}

// rounds has the round of each partition that has records in flight.
type rounds struct {
	mu   sync.Mutex
	open map[partitionID]*round
}

// attemptKey finds a record's plugins.Attempt in the context that it was produced with.
type attemptKey struct{}

// partitioner chooses a record's partition by Java's hash, and makes it part of that partition's round.
func (rs *rounds) partitioner(topic string) func(*kgo.Record, int) int {
	hash := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	return func(record *kgo.Record, partitions int) int {
		id := partitionID{topic, hash.Partition(record, partitions)}
		rs.mu.Lock()
		defer rs.mu.Unlock()
		r := rs.open[id]
		if r == nil {
			r = &round{partition: id}
			r.Context, r.end = context.WithCancel(context.Background())
			rs.open[id] = r
		}
		if attempt, _ := record.Context.Value(attemptKey{}).(*plugins.Attempt); attempt.Withdrawn() {
			r.end()
		}
		record.Context, r.records = r, r.records+1
		return id.number
	}
}

// leave counts a record of the round as answered.
func (rs *rounds) leave(r *round) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r.records--; r.records == 0 {
		delete(rs.open, r.partition)
	}
}
