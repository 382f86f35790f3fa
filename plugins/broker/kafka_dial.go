package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"stationgate/plugins"
	"stationgate/plugins/meter"
)

// idleConnection is just short of when a broker would hang up, so that a bulletin a minute does not
// pay for a new handshake each time.
const idleConnection = 9 * time.Minute

// dialTime is for connecting, with the TLS handshake.
const dialTime = 20 * time.Second

// KafkaClient is a connection to the cluster that can be closed at once, whatever the brokers do.
type KafkaClient struct {
	*kgo.Client
	cancel context.CancelFunc
}

// Close cancels every request, and closes the connections.
func (c KafkaClient) Close() {
	c.cancel()
	c.Client.Close()
}

// NewClient returns a client that connects when it is first used. The station's id becomes part of the
// client's id.
func (c *Kafka) NewClient(station string, more ...kgo.Opt) (KafkaClient, error) {
	options := append([]kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.ClientID("stationgate-" + station),
		kgo.ConnIdleTimeout(idleConnection),
		kgo.MetadataMinAge(time.Second),
		kgo.DisableClientMetrics(),
	}, more...)
	var secure *tls.Config
	if c.encrypted() {
		var err error
		if secure, err = c.ClientConfig(); err != nil {
			return KafkaClient{}, err
		}
	}
	options = append(options, kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) { return c.connect(ctx, address, secure) }))
	if c.Username != "" {
		mechanism, err := c.mechanism()
		if err != nil {
			return KafkaClient{}, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	life, cancel := context.WithCancel(context.Background())
	inner, err := kgo.NewClient(append(options, kgo.WithContext(life))...)
	if err != nil {
		cancel()
		return KafkaClient{}, err
	}
	return KafkaClient{inner, cancel}, nil
}

// connect opens one connection, with TLS unless secure is nil.
func (c *Kafka) connect(ctx context.Context, address string, secure *tls.Config) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	conn, err := meter.Dial(ctx, &net.Dialer{KeepAlive: meter.KeepAlive}, address, c.monitor)
	if err != nil {
		return nil, err
	}
	if secure == nil {
		return conn, nil
	}
	host, _, _ := net.SplitHostPort(address) // it has just been dialled
	secure = secure.Clone()
	secure.ServerName = cmp.Or(secure.ServerName, host)
	client := tls.Client(conn, secure)
	if err := client.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return client, nil
}

func (c *Kafka) mechanism() (sasl.Mechanism, error) {
	password, err := c.Secret()
	if err != nil {
		return nil, err
	}
	switch auth := (scram.Auth{User: c.Username, Pass: string(password)}); strings.ToLower(c.SASL) {
	case saslPlain:
		return plain.Auth{User: auth.User, Pass: auth.Pass}.AsMechanism(), nil
	case saslSCRAM256:
		return auth.AsSha256Mechanism(), nil
	default:
		return auth.AsSha512Mechanism(), nil
	}
}

// Dial returns a client that has reached a broker and logged in.
func (c *Kafka) Dial(ctx context.Context, station string, more ...kgo.Opt) (KafkaClient, error) {
	cl, err := c.NewClient(station, more...)
	if err != nil {
		return KafkaClient{}, err
	}
	if err := cl.pickSeed(ctx, c.Brokers); err != nil {
		cl.Close()
		return KafkaClient{}, MarkKafkaRefusal(c.explain(err))
	}
	return cl, nil
}

// pickSeed asks all the configured brokers at once, and keeps the first that answers. Asked in turn, a silent
// one would use up all the time. If none answers, it prefers a broker's refusal to a network error, which says
// less.
func (c KafkaClient) pickSeed(ctx context.Context, addrs []string) (err error) {
	type reply struct {
		addr string
		err  error
	}
	replies := make(chan reply, len(addrs))
	for i, seed := range c.SeedBrokers() {
		go func() {
			request := kmsg.NewPtrMetadataRequest()
			request.Topics = []kmsg.MetadataRequestTopic{} // nil would ask for them all
			_, err := seed.Request(ctx, request)
			replies <- reply{addrs[i], err}
		}()
	}
	for range addrs {
		_, refused := errors.AsType[*kerr.Error](err)
		switch r := <-replies; {
		case r.err == nil && len(addrs) == 1:
			return nil
		case r.err == nil:
			return c.UpdateSeedBrokers(r.addr)
		case !refused:
			err = r.err
		}
	}
	return err
}

// MarkKafkaRefusal marks an error with plugins.Later if the cluster is there and says no, as to a login, a
// certificate or a topic.
func MarkKafkaRefusal(err error) error {
	said, ok := errors.AsType[*kerr.Error](err)
	if ok && (!said.Retriable || errors.Is(said, kerr.UnknownTopicOrPartition)) || plugins.RefusedTLS(err) {
		return plugins.Later(err)
	}
	return err
}

// explain adds the likely remedy to an error from connecting.
func (c *Kafka) explain(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	opErr, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("login as %q was refused: check username, password and sasl: %w", c.Username, err)
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("the broker does not offer %s: set sasl to a mechanism that it does: %w", c.SASL, err)
	case errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("this port of the broker takes no login: remove username, or name another port: %w", err)
	case untrusted:
		return fmt.Errorf("the broker's certificate is not trusted: check ca_file, server_name and this machine's clock: %w", err)
	case opErr != nil && opErr.Op == "dial":
		return err
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
		return fmt.Errorf("no broker answered: %w", err)
	}
	return fmt.Errorf("the greeting failed: if the link is up, check that tls, cert_file and username suit the broker's port: %w", err)
}

// Topic returns what the cluster knows of a topic.
func (c KafkaClient) Topic(ctx context.Context, topic string) (kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	reply, err := request.RequestWith(ctx, c)
	if err != nil || len(reply.Topics) == 0 {
		return kmsg.MetadataResponseTopic{}, cmp.Or(err, error(kerr.UnknownTopicOrPartition))
	}
	return reply.Topics[0], kerr.ErrorForCode(reply.Topics[0].ErrorCode)
}

// Partitions returns how many partitions a topic has.
func (c KafkaClient) Partitions(ctx context.Context, topic string) (int, error) {
	found, err := c.Topic(ctx, topic)
	if err != nil {
		return 0, ExplainTopic(topic, err)
	}
	return len(found.Partitions), nil
}

// ExplainTopic adds the topic's name to an error, and what to do about it if that is known.
func ExplainTopic(topic string, err error) error {
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("topic %s does not exist: create it, or correct its name (%w)", topic, err)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return fmt.Errorf("this user may not use topic %s: grant it access (%w)", topic, err)
	}
	return fmt.Errorf("topic %s: %w", topic, err)
}
