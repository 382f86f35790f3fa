package ftp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"strconv"
	"strings"

	"github.com/jlaffaye/ftp"

	"stationgate/plugins"
	"stationgate/sinks/internal/remote"
)

// A session is one login. The library makes its transfers. It waits for the reply to each command, so
// commands that need no data connection go around it, many at a time.
type session struct {
	library *ftp.ServerConn
	control *textproto.Conn
	close   context.CancelFunc
}

func (c *Config) login(ctx context.Context, at remote.URL, monitor plugins.Monitor) (s *session, err error) {
	password, err := c.Secret()
	config, configErr := c.ClientConfig()
	if err := cmp.Or(err, configErr); err != nil {
		return nil, plugins.Later(err)
	} else if strings.ContainsAny(c.Username+string(password), "\r\n") {
		return nil, plugins.Later(errors.New("the username or the password has more than one line; password_file must hold the password alone"))
	}
	// Servers such as vsftpd take a data connection only if it resumes the TLS session of its login.
	config.ServerName, config.ClientSessionCache = cmp.Or(config.ServerName, at.Host), tls.NewLRUClientSessionCache(1)
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	var options []ftp.DialOption
	if at.Scheme == "ftps" {
		options = append(options, ftp.DialWithTLS(config))
	} else {
		config = nil
	}
	control, err := greet(ctx, at, config, monitor)
	if err != nil {
		return nil, err
	}
	s = &session{control: textproto.NewConn(control), close: cancel}
	first := net.Conn(greeted{control, io.MultiReader(strings.NewReader("220 \r\n"), control)})
	s.library, err = ftp.Dial(at.Address(), append(options, ftp.DialWithDialFunc(func(_, address string) (net.Conn, error) {
		if conn := first; conn != nil {
			first = nil
			return conn, nil
		}
		// The library takes only the port from the server, and the host from the control connection.
		conn, err := remote.Connect(ctx, address, monitor)
		if err != nil {
			return nil, fmt.Errorf("no data connection; does a firewall block the server's passive ports? %w", err)
		} else if config == nil {
			return conn, nil
		}
		return &secureData{Conn: tls.Client(conn, config), tcp: conn}, nil
	}))...)
	if err == nil {
		err = s.library.Login(c.Username, string(password))
	}
	if err == nil {
		return s, nil
	} else if !plugins.RefusedTLS(err) && (errors.As(err, new(net.Error)) || errors.Is(err, io.EOF)) {
		return nil, fmt.Errorf("the server hung up during the login: %w", err)
	}
	reason := err.Error()
	if password != "" { // A server may repeat the command that it refuses, and the error escapes its reply as %q does.
		quoted := strconv.Quote(string(password))
		reason = strings.NewReplacer(quoted[1:len(quoted)-1], password.String(), string(password), password.String()).Replace(reason)
	}
	return nil, plugins.Later(fmt.Errorf("the server refused the login of %s: %s", c.Username, reason))
}

// greet connects and reads the greeting. Given a config, it then starts TLS, and never goes on without.
func greet(ctx context.Context, at remote.URL, config *tls.Config, monitor plugins.Monitor) (net.Conn, error) {
	conn, err := remote.Connect(ctx, at.Address(), monitor)
	if err != nil {
		return nil, err
	}
	plain := textproto.NewConn(&limited{conn, replyBytes})
	if _, _, err := plain.ReadResponse(ftp.StatusReady); err != nil {
		return nil, fmt.Errorf("no FTP greeting from %s: %w", at.Address(), err)
	}
	if config == nil {
		return &limited{conn, replyBytes}, nil
	}
	if err := plain.PrintfLine("AUTH TLS"); err != nil {
		return nil, err
	}
	if _, _, err := plain.ReadResponse(ftp.StatusAuthOK); err != nil {
		return nil, outcome("start", "TLS", err)
	}
	secure := tls.Client(conn, config)
	if err = secure.HandshakeContext(ctx); plugins.RefusedTLS(err) {
		err = plugins.Later(err)
	}
	return &limited{secure, replyBytes}, err
}

// greeted gives the library a greeting in place of the one that has been read.
type greeted struct {
	net.Conn
	reader io.Reader
}

func (g greeted) Read(p []byte) (int, error) { return g.reader.Read(p) }

// replyBytes is the most that a server may say before it is sent something again.
const replyBytes = 1 << 20

// limited keeps an endless reply from using up the memory.
type limited struct {
	net.Conn
	left int
}

func (l *limited) Read(p []byte) (int, error) {
	if l.left <= 0 {
		return 0, fmt.Errorf("the server's reply is longer than %v", plugins.Size(replyBytes))
	}
	n, err := l.Conn.Read(p)
	l.left -= n
	return n, err
}

func (l *limited) Write(p []byte) (int, error) {
	l.left = replyBytes
	return l.Conn.Write(p)
}

// secureData is a data connection under TLS.
type secureData struct {
	*tls.Conn
	tcp *remote.Conn
}

// Close waits for the server's end. Closing with its session tickets unread would reset the
// connection, and the server would lose the end of the file.
func (d *secureData) Close() error {
	if d.ConnectionState().HandshakeComplete && d.CloseWrite() == nil && d.tcp.TCP.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, d.Conn, replyBytes) // The reply on the control connection tells the outcome.
	}
	return d.tcp.Close()
}

// A reply is the server's answer to one command. Its error is a *textproto.Error from code 400 on.
type reply struct {
	text string
	err  error
}

// run sends commands, so many at a time, and returns their replies.
func (s *session) run(commands []string, atOnce int) []reply {
	replies := make([]reply, len(commands))
	var broken error
	for i := range commands {
		if broken == nil && i%atOnce == 0 {
			broken = s.control.PrintfLine("%s", strings.Join(commands[i:min(i+atOnce, len(commands))], "\r\n"))
		}
		code := 0
		if broken == nil {
			code, replies[i].text, broken = s.control.ReadResponse(0)
		}
		if replies[i].err = broken; broken == nil && code >= 400 {
			replies[i].err = &textproto.Error{Code: code, Msg: replies[i].text}
		}
	}
	return replies
}

// outcome marks an error as a refusal if it is the server's reply, and the session can go on.
func outcome(action, path string, err error) error {
	reply, ok := errors.AsType[*textproto.Error](err)
	if !ok || reply.Code == ftp.StatusNotAvailable || reply.Code == ftp.StatusCanNotOpenDataConnection {
		return err
	}
	return plugins.Later(fmt.Errorf("the server would not %s %s: %w", action, path, reply))
}
