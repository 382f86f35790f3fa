package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaSink returns the config of a sink that produces to a topic. Further settings can follow it.
func KafkaSink(name, addr, topic string) string {
	return fmt.Sprintf("[sink.%s]\ntype = \"kafka\"\nbrokers = [%q]\ntopic = %q\n", name, addr, topic)
}

func (k *Kafka) addrs() (addrs []string) {
	for _, node := range k.nodes {
		addrs = append(addrs, node.Addr)
	}
	return addrs
}

// Client returns a client on the direct listener, which lasts as long as the test.
func (k *Kafka) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(k.addrs()...), kgo.ProducerLinger(0), kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }), kgo.RequestRetries(600),
	}, options...)...)
	Must(t, err)
	t.Cleanup(client.Close)
	return client
}

// Admin returns a client for topics and their settings.
func (k *Kafka) Admin() *kadm.Client { return kadm.NewClient(k.client) }

// CreateTopic makes a topic with a replica on every node, and returns once it can be written to.
// Settings are such as "max.message.bytes=1000".
func (k *Kafka) CreateTopic(t testing.TB, topic string, partitions int32, settings ...string) {
	t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		configs[name] = &value
	}
	_, err := k.Admin().CreateTopic(context.Background(), partitions, int16(len(k.nodes)), configs, topic)
	Must(t, err)
	Eventually(t, "topic "+topic+" to have leaders", func() bool {
		ends, err := k.Admin().ListEndOffsets(context.Background(), topic)
		return errors.Join(err, ends.Error()) == nil && len(ends[topic]) == int(partitions)
	})
}

// Produce sends one record, and waits for it to be stored. Headers are names and values in turn.
func (k *Kafka) Produce(t testing.TB, topic, key, value string, headers ...string) {
	t.Helper()
	record := &kgo.Record{Topic: topic, Value: []byte(value)}
	if key != "" {
		record.Key = []byte(key)
	}
	for i := 0; i < len(headers); i += 2 {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: headers[i], Value: []byte(headers[i+1])})
	}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	Must(t, k.client.ProduceSync(ctx, record).FirstErr())
}

// Consume calls visit with each record of a topic, from its start, until the test ends. It outlasts
// restarts of the broker.
func (k *Kafka) Consume(t testing.TB, topic string, visit func(*kgo.Record)) {
	t.Helper()
	client := k.Client(t, kgo.ConsumeTopics(topic))
	ctx, cancel := context.WithCancel(context.Background())
	var reader sync.WaitGroup
	reader.Go(func() {
		for ctx.Err() == nil {
			client.PollFetches(ctx).EachRecord(visit)
		}
	})
	t.Cleanup(func() {
		cancel()
		reader.Wait()
	})
}

// Track reports each record of a topic to the ledger.
func (k *Kafka) Track(t testing.TB, topic string, ledger *Ledger) {
	t.Helper()
	k.Consume(t, topic, func(r *kgo.Record) { ledger.Arrived(RecordHeader(r, "UUID"), r.Value) })
}

// RecordHeader returns the value of a record's header.
func RecordHeader(r *kgo.Record, name string) string {
	for _, h := range r.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

// KcatRecord is a record as kcat prints it, which is exact only for ASCII.
type KcatRecord struct {
	Partition    int
	Key, Payload string
	Headers      []string // names and values in turn
}

// Kcat reads all of a topic with kcat, a client that shares no code with the gateway's.
func (k *Kafka) Kcat(t testing.TB, topic string) (records []KcatRecord) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	out, err := exec.CommandContext(ctx, "kcat", "-C", "-q", "-e", "-J", "-b", k.Addr, "-t", topic, "-X", "check.crcs=true").Output()
	Must(t, err)
	for line := range bytes.Lines(out) {
		var r KcatRecord
		Must(t, json.Unmarshal(line, &r))
		records = append(records, r)
	}
	return records
}
