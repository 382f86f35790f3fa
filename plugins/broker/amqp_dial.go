package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/meter"
)

// AMQPConn is a connection that has logged in to one broker.
type AMQPConn struct {
	*amqp091.Connection
	socket  *socket
	began   time.Time
	greeted bool // the broker has shown a certificate that is trusted
}

// Dial logs in to the broker at one index of urls, and then calls prepare. ctx bounds both, since the
// library's own calls have no deadline. name is what the broker shows for the connection. If the broker is there
// and says no, the error is marked with plugins.Later.
func (c *AMQP) Dial(ctx context.Context, endpoint int, name string, prepare func(*AMQPConn) error) (*AMQPConn, error) {
	b, err := ParseAMQP(c.URLs[endpoint])
	if err != nil {
		return nil, fmt.Errorf("the URL %w", err)
	}
	login, err := c.login()
	if err != nil {
		return nil, err
	}
	// Heartbeats do what TCP's keep-alive would, and a station may pay for each packet.
	tcp, err := meter.Dial(ctx, &net.Dialer{Control: limitUnsent, KeepAlive: -1}, b.HostPort, c.monitor)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the broker: %w", err)
	}
	w := timedConn{tcp, 2 * c.Heartbeat.Std()}
	conn := &AMQPConn{socket: &socket{tcp: w, stream: w, insist: c.Heartbeat.Std() > defaultHeartbeat}, began: time.Now()}
	stop := context.AfterFunc(ctx, conn.Abort)

	if b.Secure {
		err = c.encrypt(conn, b)
	}
	if err == nil {
		conn.Connection, err = amqp091.Open(conn.socket, amqp091.Config{
			SASL: []amqp091.Authentication{login}, Vhost: b.Vhost, Heartbeat: c.Heartbeat.Std(), Locale: "en_US",
			Properties: amqp091.Table{"product": "Stationgate", "connection_name": name},
		})
		err = c.explainLogin(conn, b, err)
	}
	if err == nil {
		err = MarkRefusal(prepare(conn))
	}
	if !stop() {
		err = fmt.Errorf("the broker at %s took the connection, but did not answer in time: %w", b.HostPort, context.Cause(ctx))
	}
	if err != nil {
		conn.Abort()
		return nil, err
	}
	return conn, nil
}

// CheckFiles reads the password and the certificates, as Dial would.
func (c *AMQP) CheckFiles() error {
	_, loginErr := c.login()
	_, tlsErr := c.ClientConfig()
	return errors.Join(loginErr, tlsErr)
}

func (c *AMQP) login() (amqp091.Authentication, error) {
	if c.Username == "" {
		return &amqp091.ExternalAuth{}, nil
	}
	password, err := c.Secret()
	return &amqp091.PlainAuth{Username: c.Username, Password: string(password)}, err
}

func (c *AMQP) encrypt(conn *AMQPConn, b AMQPAddress) error {
	config, err := c.ClientConfig()
	if err != nil {
		return err
	}
	config.ServerName = cmp.Or(config.ServerName, b.Host)
	config.VerifyConnection = func(tls.ConnectionState) error { conn.greeted = true; return nil }
	client := tls.Client(conn.socket.tcp, config)
	conn.socket.stream = client
	if err := client.Handshake(); err != nil {
		return conn.explainTLS(b, err)
	}
	return nil
}

// slowHandshake is a little under the 5 s that RabbitMQ allows a TLS handshake by default.
const slowHandshake = 4500 * time.Millisecond

// explainTLS names the cause of a failed handshake. A hang-up before the broker has shown its certificate is no
// refusal: a load balancer does that when the broker is down.
func (c *AMQPConn) explainTLS(b AMQPAddress, err error) error {
	advice := tlsAdvice(err)
	if took := time.Since(c.began); took > slowHandshake && (hungUp(err) || strings.Contains(err.Error(), "user canceled")) {
		advice = fmt.Sprintf("the handshake took %v on this link, and RabbitMQ allows 5 s by default: "+
			"raise ssl_handshake_timeout and handshake_timeout on the broker", took.Round(100*time.Millisecond))
	}
	problem := fmt.Errorf("TLS with %s: %w; %s", b.HostPort, err, advice)
	if plugins.RefusedTLS(err) || c.greeted && hungUp(err) {
		return plugins.Later(problem)
	}
	return problem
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

// explainLogin names the cause of a failed login. The library's error is not enough: RabbitMQ refuses a login
// by hanging up, so the library blames the password or the virtual host even when the link has died.
func (c *AMQP) explainLogin(conn *AMQPConn, b AMQPAddress, err error) error {
	if err == nil {
		return nil
	}
	cause := conn.Explain(err)
	refused := hungUp(cause) || HasAMQPCode(cause, amqp091.AccessRefused)
	switch {
	case errors.Is(err, amqp091.ErrCredentials) && refused && c.Username == "":
		return refusal("the broker refused the login: check that the name in the client certificate is one of its users")
	case errors.Is(err, amqp091.ErrCredentials) && refused:
		return refusal("the broker refused the login of %q: check username and password", c.Username)
	case errors.Is(err, amqp091.ErrSASL) && c.Username == "":
		return refusal("the broker takes no login by certificate (EXTERNAL): set username and password")
	case errors.Is(err, amqp091.ErrSASL):
		return refusal("the broker takes no login by password (PLAIN): remove username, and set cert_file")
	case errors.Is(err, amqp091.ErrVhost) && refused || HasAMQPCode(cause, amqp091.NotAllowed):
		return refusal("the broker refused the virtual host %q: check urls, and the user's permissions (%w)", b.Vhost, cause)
	case b.Secure && (hungUp(cause) || strings.Contains(cause.Error(), "tls:")):
		// Under TLS 1.3 the server checks the client's certificate after the handshake, and its hang-up may be seen
		// before the alert that says why.
		return conn.explainTLS(b, cause)
	}
	return fmt.Errorf("no AMQP login at %s: %w; check the port, and whether it wants amqp:// or amqps://", b.HostPort, cause)
}

func refusal(format string, args ...any) error { return plugins.Later(fmt.Errorf(format, args...)) }

// MarkRefusal marks an error with plugins.Later if the broker says in it that something is missing or forbidden.
func MarkRefusal(err error) error {
	if HasAMQPCode(err, amqp091.NotFound) || HasAMQPCode(err, amqp091.AccessRefused) {
		return plugins.Later(err)
	}
	return err
}

// hungUp reports whether the far side closed or reset the connection. After a reset, the first call on the
// socket gets ECONNRESET, and a later write gets EPIPE.
func hungUp(err error) bool {
	return errors.Is(err, errHungUp) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

var errHungUp = errors.New("the far side closed the connection")

// HasAMQPCode reports whether err is an AMQPError with that reply code.
func HasAMQPCode(err error, code int) bool {
	said, ok := errors.AsType[AMQPError](err)
	return ok && said.Code == code
}

// AMQPError is the reason that the broker gave for closing a channel or a connection.
type AMQPError struct {
	Code   int
	Reason string
}

func (e AMQPError) Error() string { return "the broker says: " + e.Reason }

// Explain replaces an error of the library's with the broker's own reason, or else with what broke the socket.
func (c *AMQPConn) Explain(err error) error {
	if said, ok := errors.AsType[*amqp091.Error](err); ok && said.Server {
		return AMQPError{said.Code, said.Reason}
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

// Probe runs a passive declaration, which asks whether an exchange or a queue exists, and returns an open
// channel. It is no error if the broker will not tell this user, who may still be allowed to use the thing.
func (c *AMQPConn) Probe(declare func(*amqp091.Channel) error) (*amqp091.Channel, error) {
	ch, err := c.Channel()
	if err == nil {
		err = declare(ch)
	}
	if err != nil && HasAMQPCode(c.Explain(err), amqp091.AccessRefused) {
		ch, err = c.Channel()
	}
	if err != nil {
		return nil, c.Explain(err)
	}
	return ch, nil
}

// CountHeld has sent told the size of each write of what Hold gathered. Call it before Hold.
func (c *AMQPConn) CountHeld(sent func(bytes int)) { c.socket.sent = sent }

// Abort closes the socket, which ends every call that waits for the broker.
func (c *AMQPConn) Abort() { c.socket.Close() }

// closeTimeout is how long the broker gets to acknowledge a close. Without one it logs a warning.
const closeTimeout = 250 * time.Millisecond

// Close ends the connection politely, but waits only briefly for the broker.
func (c *AMQPConn) Close() {
	defer c.Abort()
	defer time.AfterFunc(closeTimeout, c.Abort).Stop()
	_ = c.Connection.Close() // the connection ends either way
}
