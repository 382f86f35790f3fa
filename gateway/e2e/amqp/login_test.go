//go:build servers

package amqp

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

// largeCerts returns certificates with keys of RSA-4096, as an agency's CA issues them. They share one key,
// which takes seconds to make.
func largeCerts(t *testing.T) *rig.Certs {
	t.Helper()
	certs := rig.NewCerts(t)
	key, err := rsa.GenerateKey(rand.Reader, 4096)
	rig.Must(t, err)
	save := func(path, kind string, der []byte) {
		rig.Must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	}
	var ca *x509.Certificate
	for _, path := range []string{certs.CA, certs.ServerCert, certs.ClientCert} {
		text, err := os.ReadFile(path)
		rig.Must(t, err)
		block, _ := pem.Decode(text)
		cert, err := x509.ParseCertificate(block.Bytes)
		rig.Must(t, err)
		if cert.PublicKey, cert.SignatureAlgorithm = key.Public(), x509.SHA256WithRSA; ca == nil {
			ca = cert
		}
		der, err := x509.CreateCertificate(rand.Reader, cert, ca, key.Public(), key)
		rig.Must(t, err)
		save(path, "CERTIFICATE", der)
	}
	save(certs.ServerKey, "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))
	certs.ClientKey = certs.ServerKey
	return certs
}

// secureSink returns the config of a sink that logs in as guest over TLS, with the password in a file.
func secureSink(v *rig.Vhost, link *rig.Link, certs *rig.Certs) string {
	sink := rig.AMQPSink("province", strings.Replace(v.URLVia(link.Addr), "amqp:", "amqps:", 1))
	return strings.Replace(sink, `password = "guest"`, `password_file = "password"`, 1) +
		fmt.Sprintf("ca_file = %q\ncert_file = %q\nkey_file = %q\n", certs.CA, certs.ClientCert, certs.ClientKey)
}

func TestAHandshakeTooSlowForTheBrokerIsNamedAndItsAdviceWorks(t *testing.T) {
	t.Parallel()
	certs := largeCerts(t)
	r := rig.StartRabbit(t, rig.RabbitOptions{TLS: certs})
	link := rig.NewLink(t, r.TLSAddr)
	link.Set(rig.Conditions{Rate: 9600 / 8, Delay: 300 * time.Millisecond})
	d := rig.NewDaemon(t, secureSink(r.NewVhost(t), link, certs))
	d.WriteFile("password", []byte("guest\n"))
	if st := d.Start().WaitStatus("an alarm", func(st rig.Status) bool { return st.Alarmed("down") }); !st.Alarmed("ssl_handshake_timeout") {
		t.Fatalf("the alarm names another cause: %s", st.JSON)
	}
	r.Eval(t, `application:set_env(rabbit, ssl_handshake_timeout, 30000), application:set_env(rabbit, handshake_timeout, 30000).`)
	r.Eval(t, `rabbit:stop(), rabbit:start().`)
	d.WaitUp()
}

func TestTheHeartbeatIsTheOneThatWasSet(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{"": "{90}", "heartbeat = \"10m\"\n": "{600}"} {
		s := newStation(t, rig.SharedRabbit(t), setting)
		s.Start().WaitUp()
		got := s.vhost.Rabbit.Eval(t, `list_to_tuple([T || [{vhost, <<%q>>}, {timeout, T}] <- rabbit_networking:connection_info_all([vhost, timeout])]).`, s.vhost.Name)
		if got != want {
			t.Errorf("with %q the broker has the heartbeats %s, want %s", setting, got, want)
		}
	}
}
