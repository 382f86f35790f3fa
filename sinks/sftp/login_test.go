package sftp_test

import (
	"crypto/ed25519"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	pkgsftp "github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
	"stationgate/sinks/sftp"
)

// serve runs an SFTP server with its files in memory, since OpenSSH takes a password only for an account
// of the machine. It returns a config that lacks only the password.
func serve(t *testing.T, config *ssh.ServerConfig) *sftp.Config {
	key, keyErr := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(keyErr, err); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	config.AddHostKey(key)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serveLogin(conn, config)
		}
	}()
	c := sftp.NewConfig()
	c.URLs = []plugins.Secret{plugins.Secret("sftp://" + listener.Addr().String() + "/in")}
	c.Username, c.HostKeys = "57494", []string{ssh.FingerprintSHA256(key.PublicKey())}
	return c
}

func serveLogin(conn net.Conn, config *ssh.ServerConfig) {
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offer := range channels {
		if channel, requests, err := offer.Accept(); err == nil && (<-requests).Reply(true, nil) == nil {
			_ = pkgsftp.NewRequestServer(channel, pkgsftp.InMemHandler()).Serve() // It ends with the connection.
		}
	}
}

func TestPasswordLogsInEitherWayAndGoesOnlyToATrustedServer(t *testing.T) {
	var heard atomic.Int32
	verify := func(password string) (*ssh.Permissions, error) {
		if heard.Add(1); password != "s3cret" {
			return nil, errors.New("wrong")
		}
		return nil, nil
	}
	for _, server := range []*ssh.ServerConfig{
		{PasswordCallback: func(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) { return verify(string(password)) }},
		{KeyboardInteractiveCallback: func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
			answers, _ := ask("", "", []string{"Password: "}, []bool{false}) // No answer is a wrong one.
			return verify(strings.Join(answers, ""))
		}},
	} {
		c := serve(t, server)
		env, _ := plugintest.NewEnv()
		refused := func(words string) {
			t.Helper()
			if _, err := c.Open(t.Context(), env); plugins.AsRefusal(err) == nil || !strings.Contains(err.Error(), words) {
				t.Errorf("got %v, want a refusal that says %q", err, words)
			}
		}
		c.Password = "other"
		refused("refused the login")
		c.Password = "s3cret"
		if notes, err := c.Check(t.Context(), env, true); err != nil || !strings.HasSuffix(notes[0], "takes files in /in") {
			t.Errorf("got %q and %v", notes, err)
		}
		heard.Store(0)
		trusted := c.HostKeys[0]
		for _, c.HostKeys = range [][]string{nil, {"SHA256:" + strings.Repeat("A", 43)}} {
			refused(trusted)
		}
		if heard.Load() > 0 {
			t.Error("the password went to a server that is not trusted")
		}
	}
}
