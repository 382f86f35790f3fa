package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"stationgate/plugins"
)

const (
	// quorumTime and askTime are how long the controller and then the topic's leader get to tell the time.
	quorumTime, askTime = 3 * time.Second, time.Minute
	// A reading of the cluster's clock is used for a day, unless the station's clock jumps, as when it wakes.
	readingLife, clockJump = 24 * time.Hour, time.Minute
)

// A reading is the cluster's time at one moment. Records are stamped by the cluster's clock, since it deletes
// them by their timestamps, and a station's clock may be years out.
type reading struct{ cluster, taken time.Time }

func (r *reading) now() time.Time { return r.cluster.Add(time.Since(r.taken)) }

func (r *reading) isFresh() bool {
	if r == nil {
		return false
	}
	age := time.Since(r.taken)
	return age < readingLife && (time.Since(r.taken.Round(0))-age).Abs() < clockJump
}

var errNoTime = errors.New("this PC's clock is not set, and the cluster does not tell its time: " +
	"set the clock, or let this user describe the cluster")

// readClock makes sure that the sink has a fresh reading. If the cluster will not tell, the station's clock must do.
func (s *sink) readClock(ctx context.Context, topic string) (err error) {
	if s.clock.Load().isFresh() && !s.mistimed.Swap(false) {
		return nil
	}
	var now time.Time
	if !s.noQuorum {
		now = s.askController(ctx)
	}
	if s.noQuorum = now.IsZero(); s.noQuorum {
		if now, err = s.askLeader(ctx, topic); err != nil {
			return err
		}
	}
	if now.IsZero() {
		if now = time.Now(); !plugins.ClockIsSet(now) {
			return errNoTime
		}
	}
	s.clock.Store(&reading{now.Round(0), time.Now()})
	return nil
}

// askController returns the time that the controllers' leader reports for itself, which is the present, or else
// zero. It takes Kafka 3.3 or later, and the right to describe the cluster.
func (s *sink) askController(ctx context.Context) time.Time {
	ctx, cancel := context.WithTimeout(ctx, quorumTime)
	defer cancel()
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}
	reply, err := request.RequestWith(ctx, s.client.SeedBrokers()[0])
	if err != nil {
		return time.Time{}
	}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			for _, voter := range p.CurrentVoters {
				if voter.ReplicaID == p.LeaderID && voter.LastFetchTimestamp > 0 {
					return time.UnixMilli(voter.LastFetchTimestamp)
				}
			}
		}
	}
	return time.Time{}
}

// askLeader offers a topic a record from the far future. Kafka 4 refuses that by default, and says which times it
// would take. It needs only the right to write. The time is zero if the broker does not say.
func (s *sink) askLeader(ctx context.Context, topic string) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	found, err := s.client.Topic(ctx, topic)
	if err != nil {
		return time.Time{}, err
	}
	err = kerr.LeaderNotAvailable
	for _, p := range found.Partitions {
		if p.Leader < 0 {
			continue
		}
		request := kmsg.NewPtrProduceRequest()
		request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, TopicID: found.TopicID,
			Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.Partition, Records: futureBatch()}}}}
		reply, failure := request.RequestWith(ctx, s.client.Broker(int(p.Leader)))
		if dial, ok := errors.AsType[*net.OpError](failure); ok && dial.Op == "dial" {
			continue
		} else if failure != nil || len(reply.Topics) == 0 || len(reply.Topics[0].Partitions) == 0 {
			return time.Time{}, ctx.Err()
		}
		said := reply.Topics[0].Partitions[0]
		if len(said.ErrorRecords) > 0 && said.ErrorRecords[0].ErrorMessage != nil {
			return timeIn(*said.ErrorRecords[0].ErrorMessage, time.Now()), nil
		}
		if err = kerr.ErrorForCode(said.ErrorCode); !kerr.IsRetriable(err) && !errors.Is(err, kerr.TopicAuthorizationFailed) {
			return time.Time{}, nil
		}
	}
	return time.Time{}, err
}

// futureBatch returns a batch of one record from the year 9999. Its producer's epoch is lower than any, so a
// broker that does not mind the time refuses it for that, and it is never stored.
func futureBatch() []byte {
	const year9999, lengthEnd, crcEnd = 253370764800000, 12, 21
	record := kmsg.Record{Length: 6, Key: []byte{}, Value: []byte{}}
	batch := (&kmsg.RecordBatch{
		Magic: 2, PartitionLeaderEpoch: -1, FirstTimestamp: year9999, MaxTimestamp: year9999,
		ProducerID: math.MaxInt64, ProducerEpoch: -2, NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[lengthEnd-4:], uint32(len(batch)-lengthEnd))
	binary.BigEndian.PutUint32(batch[crcEnd-4:], crc32.Checksum(batch[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

// timeIn returns the time that a refusal's range of timestamps tells, or zero. By default the range begins
// MaxInt64 ms ago and ends in an hour. Where a topic has set a beginning, own is believed if it lies in the range.
func timeIn(refusal string, own time.Time) time.Time {
	var from, to int64
	_, limits, _ := strings.Cut(refusal, "should be within ")
	if _, err := fmt.Sscanf(limits, "[%d, %d]", &from, &to); err != nil || to <= 0 {
		return time.Time{}
	}
	switch ms := own.UnixMilli(); {
	case from < math.MinInt64/2:
		return time.UnixMilli(max(from+math.MaxInt64, 0))
	case from <= ms && ms <= to && plugins.ClockIsSet(own):
		return own
	}
	return time.UnixMilli(max(from/2+to/2, to-time.Hour.Milliseconds(), 0))
}
