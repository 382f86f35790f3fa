package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

const (
	// fetchWait is how long a broker holds a fetch open. A command ends the wait at once. Each fetch costs a
	// metered link about 400 bytes, and some load balancers drop a connection that is quiet for 50 s.
	fetchWait = 45 * time.Second
	// fetchBytes is little enough to arrive in time over a slow link.
	fetchBytes = 16 << 10
	// requestTime is for one request, on top of fetchWait for a fetch.
	requestTime = 20 * time.Second
	// recheck is how often new partitions are looked for, and a quiet position is saved.
	recheck = 5 * time.Minute
)

// Receive reads every partition of the command topic, since producers differ in how they hash a key.
// It keeps its position under a group's name without joining the group: a station has one reader,
// and a member that was killed would keep its successor waiting.
func (s *sink) Receive(ctx context.Context, take func(plugins.Command) error) error {
	cl, err := s.config.Metered(s.env.Monitor).NewClient(s.env.Station.ID,
		kgo.FetchMaxWait(fetchWait),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(fetchBytes),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.KeepRetryableFetchErrors(), // or a deleted topic would go unnoticed
		kgo.RequestTimeoutOverhead(requestTime),
	)
	if err != nil {
		return err
	}
	defer cl.Close()
	group := cmp.Or(s.config.CommandGroup, "stationgate."+s.env.Station.ID+"."+s.env.Name)
	r := &reader{KafkaClient: cl, topic: s.config.CommandTopic, group: group, station: s.env.Station}
	for ctx.Err() == nil {
		if err := r.assign(ctx); err != nil {
			return broker.MarkKafkaRefusal(err)
		}
		if err := r.read(ctx, take); err != nil {
			return broker.MarkKafkaRefusal(err)
		}
	}
	return ctx.Err()
}

// A reader reads the command topic, and saves how far it has come.
type reader struct {
	broker.KafkaClient
	topic, group string
	station      plugins.Station
	assigned     int             // partitions
	next         map[int32]int64 // by partition, the offsets not yet saved
}

// assign starts reading the partitions that are new, from their saved positions.
func (r *reader) assign(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTime)
	defer cancel()
	n, err := r.Partitions(ctx, r.topic)
	if err != nil || n <= r.assigned {
		return err
	}
	offsets := map[int32]kgo.Offset{}
	wanted := kmsg.NewOffsetFetchRequestTopic()
	wanted.Topic = r.topic
	for p := int32(r.assigned); int(p) < n; p++ {
		offsets[p], wanted.Partitions = kgo.NewOffset().AtStart(), append(wanted.Partitions, p)
	}
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.Topics = r.group, []kmsg.OffsetFetchRequestTopic{wanted}
	reply, err := request.RequestWith(ctx, r)
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("read the position of group %s: %w", r.group, err)
	}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 && p.Offset >= 0 { // else from the start, and the journal knows the repeats
				offsets[p.Partition] = kgo.NewOffset().At(p.Offset)
			}
		}
	}
	r.AddConsumePartitions(map[string]map[int32]kgo.Offset{r.topic: offsets})
	r.assigned = n
	return nil
}

// read passes commands on until it is time to look for new partitions.
func (r *reader) read(ctx context.Context, take func(plugins.Command) error) error {
	period, cancel := context.WithTimeout(ctx, recheck)
	defer cancel()
	r.next = map[int32]int64{}
	for {
		fetches := r.PollFetches(period)
		taken := false
		for record := range fetches.RecordsAll() {
			if command := commandOf(record); r.station.Serves(command.Station) {
				if err := take(command); err != nil {
					return errors.Join(err, r.save(ctx))
				}
				taken = true
			}
			r.next[record.Partition] = record.Offset + 1
		}
		if taken || period.Err() != nil {
			if err := r.save(ctx); err != nil || period.Err() != nil {
				return err
			}
		}
		if err := fetches.Err(); err != nil {
			return broker.ExplainTopic(r.topic, err)
		}
	}
}

func (r *reader) save(ctx context.Context) error {
	if len(r.next) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	topic := kmsg.NewOffsetCommitRequestTopic()
	topic.Topic = r.topic
	for partition, offset := range r.next {
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset = partition, offset
		topic.Partitions = append(topic.Partitions, p)
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Topics = r.group, []kmsg.OffsetCommitRequestTopic{topic}
	reply, err := request.RequestWith(ctx, r)
	if err == nil {
		for _, t := range reply.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode != 0 {
					err = kerr.ErrorForCode(p.ErrorCode)
				}
			}
		}
	}
	if err != nil {
		return fmt.Errorf("save the position of group %s: %w", r.group, err)
	}
	clear(r.next)
	return nil
}

// commandOf takes the station from the key or, if there is none, from the IIIII header.
func commandOf(record *kgo.Record) plugins.Command {
	c := plugins.Command{
		Body:    record.Value[:min(len(record.Value), plugins.MaxCommand+1)],
		Headers: make(map[string]string, len(record.Headers)),
	}
	for _, h := range record.Headers {
		c.Headers[h.Key] = string(h.Value)
	}
	c.Station = cmp.Or(string(record.Key), c.Headers[plugins.IIIII.String()])
	return c
}
