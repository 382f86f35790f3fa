package amqp

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
)

// connection is a login at one broker.
type connection struct {
	*amqp091.Connection
	socket *socket

	mu      sync.Mutex
	blocked bool // the broker has said that it reads no more
}

// countSent counts the bytes of messages, headers and framing included: what a metered link charges for.
const countSent = "sent_bytes"

// connect logs in, and then calls prepare. ctx bounds both: the library's own calls have no deadline.
func (c *Config) connect(ctx context.Context, env plugins.Env, purpose string, prepare func(*connection) error) (*connection, error) {
	b := c.brokers()[env.Endpoint]
	login, err := c.login()
	if err != nil {
		return nil, err
	}
	// Heartbeats do what TCP's keep-alive would, and a station may pay for each packet.
	dialer := net.Dialer{Control: limitUnsent, KeepAlive: -1}
	tcp, err := dialer.DialContext(ctx, "tcp", b.addr)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the broker: %w", err)
	}
	w := wire{tcp.(*net.TCPConn), 2 * c.Heartbeat.Std()}
	conn := &connection{socket: &socket{wire: w, stream: w, sent: func(n int) { env.Count(countSent, n) }}}
	stop := context.AfterFunc(ctx, conn.abort)

	if b.secure {
		err = c.encrypt(conn.socket, b)
	}
	if err == nil {
		conn.Connection, err = amqp091.Open(conn.socket, amqp091.Config{
			SASL: []amqp091.Authentication{login}, Vhost: b.vhost, Heartbeat: c.Heartbeat.Std(), Locale: "en_US",
			Properties: amqp091.Table{"product": "Stationgate", "connection_name": "stationgate " + env.Station.ID + " " + purpose},
		})
		err = c.explainLogin(conn, b, err)
	}
	if err == nil {
		err = prepare(conn)
	}
	if !stop() {
		err = fmt.Errorf("the broker at %s took the connection, but did not answer in time: %w", b.addr, context.Cause(ctx))
	}
	if err != nil {
		conn.abort()
		return nil, err
	}
	return conn, nil
}

func (c *Config) login() (amqp091.Authentication, error) {
	if c.Username == "" {
		return &amqp091.ExternalAuth{}, nil
	}
	password, err := c.Secret()
	return &amqp091.PlainAuth{Username: c.Username, Password: string(password)}, err
}

func (c *Config) encrypt(s *socket, b broker) error {
	config, err := c.ClientConfig()
	if err != nil {
		return err
	}
	if config.ServerName == "" {
		config.ServerName = b.host
	}
	client := tls.Client(s.wire, config)
	s.stream = client
	if err := client.Handshake(); err != nil {
		return fmt.Errorf("TLS with %s: %w; %s", b.addr, err, tlsAdvice(err))
	}
	return nil
}

func tlsAdvice(err error) string {
	switch {
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return "set ca_file to the CA that signed the broker's certificate"
	case errors.As(err, new(x509.HostnameError)):
		return "put a name from the broker's certificate in urls or server_name"
	case errors.As(err, new(x509.CertificateInvalidError)):
		return "check the broker's certificate, and this PC's clock"
	}
	return "check that the port is the broker's TLS port, and cert_file if it wants a client certificate"
}

// explainLogin names the cause of a failed login. RabbitMQ refuses one by hanging up, and the library
// blames the password or the virtual host for whatever happens at that step, a dead link too.
func (c *Config) explainLogin(conn *connection, b broker, err error) error {
	if err == nil {
		return nil
	}
	cause := conn.cause(err)
	refused := hungUp(cause) || fromBroker(cause, amqp091.AccessRefused)
	switch {
	case errors.Is(err, amqp091.ErrCredentials) && refused && c.Username == "":
		return errors.New("the broker refused the login: check that the name in the client certificate is one of its users")
	case errors.Is(err, amqp091.ErrCredentials) && refused:
		return fmt.Errorf("the broker refused the login of %q: check username and password", c.Username)
	case errors.Is(err, amqp091.ErrSASL) && c.Username == "":
		return errors.New("the broker takes no login by certificate (EXTERNAL): set username and password")
	case errors.Is(err, amqp091.ErrVhost) && refused || fromBroker(cause, amqp091.NotAllowed):
		return fmt.Errorf("the broker refused the virtual host %q: check urls, and the user's permissions (%w)", b.vhost, cause)
	case b.secure && (hungUp(cause) || strings.Contains(cause.Error(), "tls:")):
		// TLS 1.3 judges the client after the handshake, and the hang-up may be seen before the alert.
		return fmt.Errorf("TLS with %s: %w; %s", b.addr, cause, tlsAdvice(cause))
	}
	return fmt.Errorf("no AMQP login at %s: %w; check the port, and whether it wants amqp:// or amqps://", b.addr, cause)
}

// hungUp knows both signs of a reset: the first call on the socket gets ECONNRESET, and a later write EPIPE.
func hungUp(err error) bool {
	return errors.Is(err, errHungUp) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

var errHungUp = errors.New("the far side closed the connection")

// fromBroker reports whether the broker sent err, with that reply code.
func fromBroker(err error, code int) bool {
	said, ok := errors.AsType[brokerError](err)
	return ok && said.code == code
}

// brokerError is the reason that the broker gave for closing a channel or a connection.
type brokerError struct {
	code   int
	reason string
}

func (e brokerError) Error() string { return "the broker says: " + e.reason }

// cause turns an error of the library's into the broker's own words, or else into what broke the socket.
func (c *connection) cause(err error) error {
	if said, ok := errors.AsType[*amqp091.Error](err); ok && said.Server {
		return brokerError{said.Code, said.Reason}
	}
	switch fault := c.socket.fault.Load(); {
	case fault == nil || errors.Is(*fault, net.ErrClosed):
		return err
	case errors.Is(*fault, io.EOF):
		return errHungUp
	default:
		return *fault
	}
}

// probe makes a passive declaration, which changes nothing. A broker that will not tell this user
// whether the thing exists is no error: the user may still be allowed to use it.
func (c *connection) probe(declare func(*amqp091.Channel) error) (*amqp091.Channel, error) {
	ch, err := c.Channel()
	if err == nil {
		err = declare(ch)
	}
	if err != nil && fromBroker(c.cause(err), amqp091.AccessRefused) {
		ch, err = c.Channel()
	}
	if err != nil {
		return nil, c.cause(err)
	}
	return ch, nil
}

// findExchange returns a channel, if the exchange exists.
func (c *connection) findExchange(exchange string) (*amqp091.Channel, error) {
	ch, err := c.probe(func(ch *amqp091.Channel) error {
		if exchange == "" { // the default exchange always exists, and may not be declared
			return nil
		}
		return ch.ExchangeDeclarePassive(exchange, amqp091.ExchangeTopic, true, false, false, false, nil)
	})
	if fromBroker(err, amqp091.NotFound) {
		err = fmt.Errorf("%w; declare it there, or correct the setting exchange", err)
	}
	return ch, err
}

func (c *connection) abort() { c.socket.Close() }

// farewell is how long the broker gets to acknowledge a close. Without one it logs a warning.
const farewell = 250 * time.Millisecond

func (c *connection) close() {
	defer c.abort()
	defer time.AfterFunc(farewell, c.abort).Stop()
	_ = c.Close() // the connection ends either way
}
