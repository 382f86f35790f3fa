package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

const (
	clientName = "receiver"

	batchCount = 2048
	// fetchBytes bounds the memory: the client keeps one fetch from each broker, and unpacks all of it.
	fetchBytes = 1 << 20
	// quietTime is how long nothing may arrive before the cluster is asked whether it is still there. The client
	// itself retries in silence.
	quietTime = 10 * time.Second
	// sessionTime is how long the partitions of a receiver that has stopped wait for it, before others take them.
	sessionTime = 30 * time.Second
	// saveTime is how often the group's position is saved, and how long the last saving may take.
	saveTime = time.Second
)

// input reads the topics. It joins the group only in Run, which gives it the spool in which its member id is kept.
type input struct {
	config   *Config
	env      plugins.Env
	progress *progress
}

// Open checks that the cluster takes the login, and has the topics.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Input, error) {
	cl, err := c.Dial(ctx, clientName)
	if err != nil {
		return nil, err
	}
	defer cl.Close()
	if err := c.findTopics(ctx, cl); err != nil {
		return nil, err
	}
	return &input{config: c, env: env}, nil
}

func (c *Config) findTopics(ctx context.Context, cl broker.KafkaClient) error {
	ctx, cancel := context.WithTimeout(ctx, quietTime)
	defer cancel()
	for _, topic := range c.Topics {
		if _, err := cl.Partitions(ctx, topic); err != nil {
			return err
		}
	}
	return nil
}

// memberID returns the name under which this spool's input is a member of its group. With a lasting name, a
// receiver that was killed gets its partitions back at once, and does not wait for its old session to end.
func memberID(ctx context.Context, intake plugins.Intake) (id string, err error) {
	const key = "member"
	if err = intake.Positions(key, func(p plugins.Position) error { id = string(p.Value); return nil }); err != nil || id != "" {
		return id, err
	}
	id = "stationgate-" + rand.Text()
	return id, intake.Accept(ctx, nil, []plugins.Position{{Key: key, Value: []byte(id)}})
}

// Run implements plugins.Input. The client fetches the next records while a batch is synced.
func (in *input) Run(ctx context.Context, intake plugins.Intake) error {
	messages, ok := intake.(plugins.MessageIntake)
	if !ok {
		return plugins.ErrUnsupported
	}
	member, err := memberID(ctx, intake)
	if err != nil {
		return err
	}
	c := in.config
	if in.progress, err = loadProgress(intake, c.group(in.env.Name)); err != nil {
		return err
	}
	cl, err := c.NewClient(clientName,
		kgo.ConsumeTopics(c.Topics...), kgo.ConsumerGroup(c.group(in.env.Name)), kgo.InstanceID(member), kgo.SessionTimeout(sessionTime),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(saveTime),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.AdjustFetchOffsetsFn(in.progress.assigned),
		kgo.KeepControlRecords(), // Otherwise the end of a transaction could pass for a record that was deleted unread.
		kgo.FetchMaxBytes(fetchBytes),
	)
	if err != nil {
		return err
	}
	closeClient := sync.OnceFunc(cl.Close)
	defer closeClient()
	defer func() {
		saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTime)
		defer cancel()
		// A commit waits for all earlier ones, whatever its deadline. On a dead link, only closing the client ends those.
		context.AfterFunc(saving, closeClient)
		_ = cl.CommitMarkedOffsets(saving)   // What is read again is dropped as a repeat.
		_ = in.progress.save(saving, intake) // An older copy only makes a later count of losses too high.
	}()
	for ctx.Err() == nil {
		if err := in.readBatch(ctx, cl, messages); err != nil {
			return err
		}
		if time.Since(in.progress.savedAt) < progressTime {
			continue
		}
		if err := in.progress.save(ctx, intake); err != nil {
			return err
		}
	}
	return nil
}

func (in *input) readBatch(ctx context.Context, cl broker.KafkaClient, intake plugins.MessageIntake) error {
	polling, cancel := context.WithTimeout(ctx, quietTime)
	defer cancel()
	fetches := cl.PollRecords(polling, batchCount)
	records := fetches.Records()
	if len(records) == 0 && polling.Err() != nil && errors.Is(fetches.Err(), polling.Err()) {
		return in.config.findTopics(ctx, cl)
	}
	batch := make([]plugins.Message, 0, len(records))
	for _, record := range records {
		if !record.Attrs.IsControl() {
			batch = append(batch, messageOf(record, in.config.Key))
		}
	}
	if err := intake.AcceptMessages(ctx, batch); err != nil {
		return err
	}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if deleted := in.progress.advance(p); deleted > 0 {
			in.env.Log.Warn("the cluster deleted records before they were read", "topic", p.Topic, "partition", p.Partition, "records", deleted)
			in.env.Count(plugins.CountLost, int(min(deleted, math.MaxInt32)))
		}
	})
	cl.MarkCommitRecords(records...)
	for _, failed := range fetches.Errors() {
		switch _, truncated := errors.AsType[*kgo.ErrDataLoss](failed.Err); {
		case truncated: // The client has already gone back to where the log now ends.
			in.env.Log.Warn("the cluster has lost records", "error", failed.Err)
		case failed.Topic == "":
			return fmt.Errorf("cannot read in group %s: %w", in.config.group(in.env.Name), failed.Err)
		default:
			return broker.ExplainTopic(failed.Topic, failed.Err)
		}
	}
	return nil
}

// messageOf converts a record. The headers' values share one string, which saves an allocation for each.
func messageOf(record *kgo.Record, keyTemplate string) plugins.Message {
	m := plugins.Message{Headers: make([]plugins.Header, len(record.Headers)), Body: record.Value, Key: string(record.Key)}
	m.From = broker.AddressIn(m.Key, keyTemplate)
	var values strings.Builder
	values.Grow(512)
	for i, h := range record.Headers {
		start := values.Len()
		values.Write(h.Value)
		m.Headers[i] = plugins.Header{Name: h.Key, Value: values.String()[start:]}
	}
	return m
}

// Close implements plugins.Input. Run has closed its client.
func (*input) Close() error { return nil }

// SendCommand implements plugins.CommandSender. It uses a client of its own, since only closing that ends a
// request which is under way.
func (in *input) SendCommand(ctx context.Context, to plugins.Address, headers []plugins.Header, line string) error {
	cl, err := in.config.Dial(ctx, clientName, kgo.ProducerLinger(0), kgo.UnknownTopicRetries(1))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, cl.Close)
	record := &kgo.Record{Topic: in.config.CommandTopic, Key: []byte(to.Station), Value: []byte(line)}
	for _, h := range headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: h.Name, Value: []byte(h.Value)})
	}
	if err := cl.ProduceSync(ctx, record).FirstErr(); err != nil {
		return broker.ExplainTopic(record.Topic, err)
	}
	return nil
}
