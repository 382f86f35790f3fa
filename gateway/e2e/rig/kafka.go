package rig

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The login that a secure Kafka takes, by PLAIN and by both kinds of SCRAM.
const (
	KafkaUser     = Station
	KafkaPassword = "kafka-test-password"
)

// KafkaOptions says how a broker differs from the plainest one.
type KafkaOptions struct {
	Links int    // adds listeners that advertise a Link's address, so that clients stay on that link
	TLS   *Certs // adds SASLAddr, and TLSAddr, which demands both a client certificate and a login
	Tuned bool   // gives the JVM its optimising compiler, for benchmarks; it starts more slowly
}

// Kafka is a node of a private Apache Kafka cluster, which makes no topic by itself.
// Starting one costs seconds of CPU, so share it between subtests.
type Kafka struct {
	*Process // the latest run

	Addr, SASLAddr, TLSAddr string
	Links                   []*Link
	Dir                     string

	id         int32
	controller string
	nodes      []*Kafka // the whole cluster, this node included
	java       []string
	client     *kgo.Client
}

// StartKafka starts a cluster of one node that lasts as long as the test. The first call in a checkout
// has Maven fetch it.
func StartKafka(t testing.TB, options KafkaOptions) *Kafka {
	t.Helper()
	k := startKafkaNodes(t, 1, options)[0]
	if options.TLS != nil {
		for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
			altered, err := k.Admin().AlterUserSCRAMs(t.Context(), nil,
				[]kadm.UpsertSCRAM{{User: KafkaUser, Mechanism: mechanism, Iterations: 4096, Password: KafkaPassword}})
			Must(t, errors.Join(err, altered.Error()))
		}
		k.CreateTopic(t, "logins-applied", 1) // the broker applies changes in order
	}
	return k
}

func startKafkaNodes(t testing.TB, count int, options KafkaOptions) []*Kafka {
	t.Helper()
	nodes := make([]*Kafka, count)
	for i := range nodes {
		nodes[i] = &Kafka{Addr: Loopback(FreePort()), Dir: t.TempDir(), id: int32(i + 1), controller: Loopback(FreePort()), nodes: nodes}
	}
	for _, k := range nodes {
		k.prepare(t, options)
		k.launch(t)
	}
	for _, k := range nodes {
		k.await(t)
	}
	return nodes
}

// prepare writes the node's files.
func (k *Kafka) prepare(t testing.TB, options KafkaOptions) {
	t.Helper()
	jars, err := kafkaJars()
	Must(t, err)
	k.java = []string{fmt.Sprintf("-Xmx%dm", 1024/len(k.nodes)), "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Djava.io.tmpdir=" + k.Dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}
	if !options.Tuned {
		k.java = append(k.java, "-XX:TieredStopAtLevel=1", "-Xmn128m")
	}
	k.java = append(k.java, "-cp", filepath.Join(jars, "*"), "kafka.Kafka", filepath.Join(k.Dir, "server.properties"))
	Must(t, os.WriteFile(k.java[len(k.java)-1], []byte(k.properties(t, options)), 0o600))
	// This is all that Kafka's storage tool would write for a fixed quorum, and saves starting a second JVM.
	Must(t, os.Mkdir(filepath.Join(k.Dir, "data"), 0o700))
	Must(t, os.WriteFile(filepath.Join(k.Dir, "data", "meta.properties"), fmt.Appendf(nil, "version=1\nnode.id=%d\ncluster.id=c3RhdGlvbmdhdGUtdGVzdA\n", k.id), 0o600))

	k.client = k.Client(t)
	t.Cleanup(func() {
		k.Kill()
		if t.Failed() {
			t.Logf("Kafka's log ends:\n%s", tail(filepath.Join(k.Dir, "log")))
		}
	})
}

func (k *Kafka) properties(t testing.TB, options KafkaOptions) string {
	listeners, protocols := []string{"CONTROLLER://" + k.controller}, []string{"CONTROLLER:PLAINTEXT"}
	var advertised []string
	listen := func(name, protocol, addr, public string) {
		listeners, advertised = append(listeners, name+"://"+addr), append(advertised, name+"://"+public)
		protocols = append(protocols, name+":"+protocol)
	}
	listen("DIRECT", "PLAINTEXT", k.Addr, k.Addr)
	for i := range options.Links {
		addr := Loopback(FreePort())
		k.Links = append(k.Links, NewLink(t, addr))
		listen(fmt.Sprint("LINK", i), "PLAINTEXT", addr, k.Links[i].Addr)
	}
	text := kafkaProperties
	if certs := options.TLS; certs != nil {
		k.SASLAddr, k.TLSAddr = Loopback(FreePort()), Loopback(FreePort())
		listen("SASL", "SASL_PLAINTEXT", k.SASLAddr, k.SASLAddr)
		listen("TLS", "SASL_SSL", k.TLSAddr, k.TLSAddr)
		key, keyErr := os.ReadFile(certs.ServerKey)
		cert, certErr := os.ReadFile(certs.ServerCert)
		store := filepath.Join(k.Dir, "keystore.pem")
		Must(t, errors.Join(keyErr, certErr, os.WriteFile(store, append(key, cert...), 0o600)))
		text += fmt.Sprintf(kafkaTLS, store, certs.CA)
		for _, listener := range []string{"sasl", "tls"} {
			text += fmt.Sprintf(kafkaSASL, listener, KafkaUser, KafkaPassword)
		}
	}
	var voters []string
	for _, node := range k.nodes {
		voters = append(voters, fmt.Sprintf("%d@%s", node.id, node.controller))
	}
	return text + fmt.Sprintf("node.id=%d\nlog.dirs=%s\ncontroller.quorum.voters=%s\nlisteners=%s\nadvertised.listeners=%s\nlistener.security.protocol.map=%s\n",
		k.id, filepath.Join(k.Dir, "data"), strings.Join(voters, ","), strings.Join(listeners, ","), strings.Join(advertised, ","), strings.Join(protocols, ","))
}

// The short session lets a node that was killed register again soon.
const kafkaProperties = `process.roles=broker,controller
controller.listener.names=CONTROLLER
inter.broker.listener.name=DIRECT
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=300
broker.session.timeout.ms=3000
log.cleaner.dedupe.buffer.size=2097152
num.network.threads=1
num.io.threads=2
`

const kafkaTLS = `ssl.keystore.type=PEM
ssl.keystore.location=%s
ssl.truststore.type=PEM
ssl.truststore.location=%s
listener.name.tls.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
`

const kafkaSASL = `listener.name.%[1]s.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%[2]s="%[3]s";
listener.name.%[1]s.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.%[1]s.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`

// Start starts a killed broker again, with its ports and its data.
func (k *Kafka) Start(t testing.TB) {
	t.Helper()
	k.launch(t)
	k.await(t)
}

func (k *Kafka) launch(t testing.TB) {
	t.Helper()
	var err error
	k.Process, err = Spawn(exec.Command("java", k.java...), filepath.Join(k.Dir, "log"))
	Must(t, err)
}

func (k *Kafka) await(t testing.TB) {
	t.Helper()
	Eventually(t, "Kafka to listen", func() bool { return !k.Running() || listening("tcp", k.Addr) })
	Eventually(t, "Kafka to serve", func() bool {
		if !k.Running() {
			t.Fatalf("Kafka exited at start: %v", k.Wait())
		}
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second) // the node that is asked may be frozen
		defer cancel()
		brokers, err := k.Admin().ListBrokers(ctx)
		return err == nil && slices.Contains(brokers.NodeIDs(), k.id)
	})
}

// kafkaJars returns the folder of the broker's jars, which is named for the pom that lists them.
func kafkaJars() (string, error) {
	pom := filepath.Join(Root(), "gateway", "e2e", "rig", "kafka-pom.xml")
	text, err := os.ReadFile(pom)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(text)
	jars := filepath.Join(Root(), ".cache", fmt.Sprintf("kafka-%x", sum[:4]))
	if _, err := os.Stat(jars); err == nil {
		return jars, nil
	}
	draft := fmt.Sprint(jars, ".", os.Getpid())
	defer os.RemoveAll(draft)
	fmt.Fprintln(os.Stderr, "Fetching Apache Kafka with Maven into", jars)
	if err := run(exec.Command("mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", "-DoutputDirectory="+draft)); err != nil {
		return "", fmt.Errorf("fetch Kafka (it needs Maven and a JDK, 17 or later): %w", err)
	}
	if err := os.Rename(draft, jars); err != nil && !errors.Is(err, os.ErrExist) { // another test was quicker
		return "", err
	}
	return jars, nil
}
