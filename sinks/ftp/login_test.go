package ftp_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
	"stationgate/sinks/ftp"
)

// refusal returns the error of a login at a server that greets in this way, and repeats the password that it refuses.
func refusal(ctx context.Context, t *testing.T, greeting string, password plugins.Secret) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, greeting)
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if strings.HasPrefix(lines.Text(), "USER") {
				fmt.Fprint(conn, "331 Go on\r\n")
			} else {
				fmt.Fprintf(conn, "530 '%s' is wrong\r\n", lines.Text())
			}
		}
	}()
	c := ftp.NewConfig()
	c.URLs, c.Username, c.Password = []plugins.Secret{plugins.Secret("ftp://" + listener.Addr().String())}, "57494", password
	env, _ := plugintest.NewEnv()
	_, err = c.Open(ctx, env)
	return fmt.Sprint(err)
}

func TestRefusedLoginNamesItsCauseAndNeverThePassword(t *testing.T) {
	for password, words := range map[plugins.Secret]string{
		"s3cret":         "is wrong",
		`s3cret"and\so`:  "is wrong",
		"s3cret\n# note": "more than one line",
	} {
		if said := refusal(t.Context(), t, "220 Hello\r\n", password); !strings.Contains(said, words) || strings.Contains(said, "s3cret") {
			t.Errorf("want %q, got %s", words, said)
		}
	}
}

func TestLoginAtAnSSHPortSuggestsThePort(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if said := refusal(ctx, t, "SSH-2.0-OpenSSH_9.2\r\n", "s3cret"); !strings.Contains(said, "port for ftp://") {
		t.Errorf("got %s", said)
	}
}
