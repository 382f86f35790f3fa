//go:build servers

package kafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
	"stationgate/sinks/internal/sinktest"
	"stationgate/sinks/kafka"
)

func TestMain(m *testing.M) {
	rig.MainWide(m)
}

type broker struct {
	*rig.Kafka
	certs *rig.Certs
}

func TestOnARealBroker(t *testing.T) {
	certs := rig.NewCerts(t)
	b := broker{rig.StartKafka(t, rig.KafkaOptions{Links: 1, TLS: certs}), certs}
	for name, test := range map[string]func(*testing.T){
		"KeepsTheContract":                       b.keepsTheContract,
		"EveryCodecIsReadByAnotherClient":        b.everyCodecIsReadByAnotherClient,
		"KeysHashAsJavaDoes":                     b.keysHashAsJavaDoes,
		"MissingTopicHoldsUpOnlyItself":          b.missingTopicHoldsUpOnlyItself,
		"LowBrokerLimitRefusesOnlyTheLargeOne":   b.lowBrokerLimitRefusesOnlyTheLargeOne,
		"TopicThatWasMadeAgainIsWrittenTo":       b.topicThatWasMadeAgainIsWrittenTo,
		"RefusalsAreToldFromADeadLink":           b.refusalsAreToldFromADeadLink,
		"TheLeaderTellsTheTimeAndStoresNothing":  b.theLeaderTellsTheTimeAndStoresNothing,
		"LogsInWithEachMechanism":                b.logsInWithEachMechanism,
		"CheckNamesWhatToMend":                   b.checkNamesWhatToMend,
		"SilentFirstSeedIsPassedOver":            b.silentFirstSeedIsPassedOver,
		"CommandsComeUntilTakenAndThenNoMore":    b.commandsComeUntilTakenAndThenNoMore,
		"CommandsComeFromATopicThatWasMadeAgain": b.commandsComeFromATopicThatWasMadeAgain,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func open(t *testing.T, c *kafka.Config) plugins.Sink {
	t.Helper()
	env, _ := plugintest.NewEnv()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	rig.Must(t, c.Validate())
	sink, err := c.Open(ctx, env)
	rig.Must(t, err)
	t.Cleanup(func() { sink.Close() })
	return sink
}

func deliver(t *testing.T, sink plugins.Sink, batch []plugins.Envelope) []error {
	t.Helper()
	answers, err := plugintest.Deliver(t.Context(), sinktest.Withdrawing{Sink: sink}, batch)
	rig.Must(t, err)
	return answers
}

// insist does as the gateway does: it sends again what was put off, and returns what was refused for good.
func insist(t *testing.T, sink plugins.Sink, batch []plugins.Envelope) (held []plugins.Envelope) {
	t.Helper()
	rig.Eventually(t, "all to be taken or held", func() bool {
		var owed []plugins.Envelope
		for i, answer := range deliver(t, sink, batch) {
			switch refusal := plugins.AsRefusal(answer); {
			case refusal == nil:
				rig.Must(t, answer)
			case refusal.Final:
				held = append(held, batch[i])
			default:
				owed = append(owed, batch[i])
			}
		}
		batch = owed
		return len(owed) == 0
	})
	return held
}

func (b broker) settle(t *testing.T, topic string, batch []plugins.Envelope) {
	t.Helper()
	var ledger rig.Ledger
	for _, e := range batch {
		ledger.Expect(e.Get(plugins.IIIII), e.Body)
	}
	b.Track(t, topic, &ledger)
	ledger.Settle(t)
}

func (b broker) keepsTheContract(t *testing.T) {
	b.CreateTopic(t, "contract", 6)
	var (
		mu     sync.Mutex
		stored []plugins.Envelope
	)
	b.Consume(t, "contract", func(r *kgo.Record) {
		e := plugins.Envelope{Body: r.Value}
		for _, h := range r.Headers {
			if h.Value == nil || r.Value == nil {
				t.Errorf("the body or the header %s is null", h.Key)
			}
			e.Headers = append(e.Headers, plugins.Header{Name: h.Key, Value: string(h.Value)})
		}
		mu.Lock()
		defer mu.Unlock()
		stored = append(stored, e)
	})
	link := b.Links[0]
	plugintest.SinkSuite{
		Config: newConfig(link.Addr, "contract"),
		ReadBack: func(context.Context) ([]plugins.Envelope, error) {
			mu.Lock()
			defer mu.Unlock()
			return slices.Clone(stored), nil
		},
		Stall: func() func() {
			link.Set(rig.Conditions{Stall: rig.Down})
			return link.Heal
		},
		Patience: rig.Patience,
	}.Test(t)
}

func (b broker) everyCodecIsReadByAnotherClient(t *testing.T) {
	b.CreateTopic(t, "codecs", 1)
	var sent []plugins.Envelope
	for _, codec := range []string{"snappy", "lz4", "ZSTD", "gzip", "none"} {
		c, batch := newConfig(b.Addr, "codecs"), plugintest.Envelopes(20)
		c.Codec, sent = codec, append(sent, batch...)
		rig.Must(t, errors.Join(deliver(t, open(t, c), batch)...))
	}
	if !slices.EqualFunc(sent, b.Kcat(t, "codecs"), func(e plugins.Envelope, r rig.KcatRecord) bool {
		var headers []string
		for _, h := range e.Headers {
			headers = append(headers, h.Name, h.Value)
		}
		return r.Payload == string(e.Body) && r.Key == plugintest.StationID && slices.Equal(r.Headers, headers)
	}) {
		t.Error("kcat read other records than were sent")
	}
}

// librdkafka's murmur2 partitioner is the independent copy of Java's.
func (b broker) keysHashAsJavaDoes(t *testing.T) {
	b.CreateTopic(t, "keys", 6)
	batch := plugintest.Envelopes(50)
	var lines strings.Builder
	for i := range batch {
		batch[i].Set(plugins.IIIII, fmt.Sprint(57400+i))
		fmt.Fprintf(&lines, "%d:from kcat\n", 57400+i)
	}
	rig.Must(t, errors.Join(deliver(t, open(t, newConfig(b.Addr, "keys")), batch)...))
	kcat := exec.CommandContext(t.Context(), "kcat", "-P", "-b", b.Addr, "-t", "keys", "-K:", "-X", "partitioner=murmur2")
	kcat.Stdin = strings.NewReader(lines.String())
	rig.Must(t, kcat.Run())

	partitions := map[string][]int{}
	for _, r := range b.Kcat(t, "keys") {
		partitions[r.Key] = append(partitions[r.Key], r.Partition)
	}
	for _, e := range batch {
		if p := partitions[e.Get(plugins.IIIII)]; len(p) != 2 || p[0] != p[1] {
			t.Errorf("station %s is in partitions %v", e.Get(plugins.IIIII), p)
		}
	}
}

func (b broker) missingTopicHoldsUpOnlyItself(t *testing.T) {
	b.CreateTopic(t, "by.status", 1)
	sink := open(t, newConfig(b.Addr, "by.{kind}"))
	minutes := plugintest.Envelopes(20)
	answers := deliver(t, sink, append(minutes[:10:10], plugintest.Envelope(plugins.Status, []byte("well"))))
	rig.Must(t, answers[10])
	for i, answer := range answers[:10] {
		if i > 0 && errors.Is(answer, plugins.ErrWithdrawn) {
			continue
		}
		if r := plugins.AsRefusal(answer); r == nil || r.Final || !strings.Contains(r.Error(), "topic by.surface-minute does not exist") {
			t.Fatalf("got %v, want a try-again that names the topic", answer)
		}
	}
	b.CreateTopic(t, "by.surface-minute", 1)
	if held := insist(t, sink, minutes); len(held) > 0 {
		t.Errorf("%d were held", len(held))
	}
	b.settle(t, "by.surface-minute", minutes)
}

func (b broker) lowBrokerLimitRefusesOnlyTheLargeOne(t *testing.T) {
	b.CreateTopic(t, "small", 3, "max.message.bytes=100000")
	large := make([]byte, 150_000)
	rand.Read(large)
	batch := plugintest.Envelopes(1000)
	c := newConfig(b.Addr, "small")
	c.Codec = "none" // so that whole batches of ordinary bulletins are too large as well
	held := insist(t, open(t, c), slices.Insert(slices.Clone(batch), 500, plugintest.Envelope(plugins.SurfaceMinute, large)))
	if len(held) != 1 || len(held[0].Body) != len(large) {
		t.Fatalf("%d were held, want only the large one", len(held))
	}
	b.settle(t, "small", batch)
}

func (b broker) remake(t *testing.T, topic string) {
	client := b.Client(t).SeedBrokers()[0] // which caches nothing
	_, err := b.Admin().DeleteTopic(t.Context(), topic)
	rig.Must(t, err)
	// The controller answers before the broker has heard, and until then the old topic takes records.
	rig.Eventually(t, "the topic to go", func() bool {
		reply, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client)
		return err == nil && !slices.ContainsFunc(reply.Topics, func(m kmsg.MetadataResponseTopic) bool { return *m.Topic == topic })
	})
	b.CreateTopic(t, topic, 1)
}

func (b broker) topicThatWasMadeAgainIsWrittenTo(t *testing.T) {
	b.CreateTopic(t, "remade", 1)
	sink := open(t, newConfig(b.Addr, "remade"))
	rig.Must(t, deliver(t, sink, plugintest.Envelopes(1))[0])
	b.remake(t, "remade")
	batch := plugintest.Envelopes(1)
	rig.Eventually(t, "the new topic to be written to", func() bool {
		answer := deliver(t, sink, batch)[0]
		if answer != nil && plugins.AsRefusal(answer) == nil {
			sink = open(t, newConfig(b.Addr, "remade"))
		}
		return answer == nil
	})
	b.settle(t, "remade", batch)
}

func (b broker) theLeaderTellsTheTimeAndStoresNothing(t *testing.T) {
	const unlimited = "message.timestamp.after.max.ms=9223372036854775807" // as before Kafka 4
	for topic, test := range map[string]struct {
		settings []string
		tells    bool
	}{
		"time.default":    {nil, true},
		"time.compacted":  {[]string{"cleanup.policy=compact"}, true},
		"time.strict":     {[]string{"message.timestamp.before.max.ms=60000", "message.timestamp.after.max.ms=60000"}, true},
		"time.appended":   {[]string{"message.timestamp.type=LogAppendTime"}, false},
		"time.unlimited":  {[]string{unlimited}, false},
		"time.compressed": {[]string{unlimited, "compression.type=zstd"}, false},
	} {
		b.CreateTopic(t, topic, 1, test.settings...)
		before := time.Now().Truncate(time.Millisecond)
		told, err := kafka.AskLeader(t.Context(), open(t, newConfig(b.Addr, topic)), topic)
		if err != nil || told.IsZero() == test.tells || test.tells && (told.Before(before) || told.After(time.Now())) {
			t.Errorf("%s: told %v, %v", topic, told, err)
		}
		if records := b.Kcat(t, topic); len(records) > 0 {
			t.Errorf("%s has stored %v", topic, records)
		}
	}
}

func (b broker) refusalsAreToldFromADeadLink(t *testing.T) {
	other := rig.NewCerts(t)
	for name, spoil := range map[string]func(*kafka.Config){
		"password":       func(c *kafka.Config) { c.Password = "hunter2" },
		"CA":             func(c *kafka.Config) { c.CAFile = plugins.File(other.CA) },
		"no certificate": func(c *kafka.Config) { c.CertFile, c.KeyFile = "", "" },
		"dead":           func(c *kafka.Config) { c.Brokers = []string{rig.Loopback(rig.FreePort())} },
	} {
		c := b.secure("unused")
		spoil(c)
		env, _ := plugintest.NewEnv()
		if _, err := c.Open(t.Context(), env); err == nil || (plugins.AsRefusal(err) == nil) != (name == "dead") {
			t.Errorf("%s: %T %v", name, err, err)
		}
	}
}

func (b broker) secure(topic string) *kafka.Config {
	c := newConfig(b.TLSAddr, topic)
	c.Username, c.Password = rig.KafkaUser, rig.KafkaPassword
	c.TLS = plugins.TLS{CAFile: plugins.File(b.certs.CA), CertFile: plugins.File(b.certs.ClientCert), KeyFile: plugins.File(b.certs.ClientKey)}
	return c
}

func (b broker) logsInWithEachMechanism(t *testing.T) {
	b.CreateTopic(t, "secure", 1)
	for _, mechanism := range []string{"PLAIN", "scram-sha-256", "scram-sha-512"} {
		c := b.secure("secure")
		c.SASL = mechanism
		rig.Must(t, deliver(t, open(t, c), plugintest.Envelopes(1))[0])
	}
}

func (b broker) checkNamesWhatToMend(t *testing.T) {
	b.CreateTopic(t, "checked", 6)
	otherCA := plugins.File(rig.NewCerts(t).CA)
	for _, test := range []struct {
		want  string
		spoil func(*kafka.Config)
	}{
		{"topic checked has 6 partitions", func(*kafka.Config) {}},
		{"topic absent does not exist", func(c *kafka.Config) { c.Topic = "absent" }},
		{"check username, password", func(c *kafka.Config) { c.Password = "hunter2" }},
		{"check username, password", func(c *kafka.Config) { c.Password, c.SASL = "hunter2", "plain" }},
		{"check ca_file", func(c *kafka.Config) { c.CAFile = otherCA }},
		{"check that tls, cert_file and username", func(c *kafka.Config) { c.TLS = plugins.TLS{} }},
		{"check that tls, cert_file and username", func(c *kafka.Config) { c.Brokers = []string{b.SASLAddr} }},
		{"check that tls, cert_file and username", func(c *kafka.Config) { *c = *newConfig(b.SASLAddr, "checked") }},
		{"cert_file", func(c *kafka.Config) { c.CertFile, c.KeyFile = "", "" }},
		{"takes no login", func(c *kafka.Config) { c.Brokers, c.TLS = []string{b.Addr}, plugins.TLS{} }},
		{"connection refused", func(c *kafka.Config) { c.Brokers = []string{rig.Loopback(rig.FreePort())} }},
	} {
		c := b.secure("checked")
		test.spoil(c)
		env, _ := plugintest.NewEnv()
		notes, err := c.Check(t.Context(), env, true)
		if said := fmt.Sprint(notes, err); !strings.Contains(said, test.want) || strings.Contains(said, "hunter2") {
			t.Errorf("got %s, want %s", said, test.want)
		}
	}
	if records := b.Kcat(t, "checked"); len(records) > 0 {
		t.Errorf("Check produced %v", records)
	}
}

func (b broker) silentFirstSeedIsPassedOver(t *testing.T) {
	b.CreateTopic(t, "seeds", 1)
	silent := rig.NewLink(t, b.Addr)
	silent.Set(rig.Conditions{Swallow: rig.Both})
	c := newConfig(silent.Addr, "seeds")
	c.Brokers = append(c.Brokers, b.Addr)
	rig.Must(t, deliver(t, open(t, c), plugintest.Envelopes(1))[0])
}

var errEnough = errors.New("enough")
