package amqp

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

// Under TLS 1.3 the client's handshake has ended when the broker refuses its certificate, and the
// broker's reset may be seen before the alert that says why.
func TestAHangUpAfterTheTLSHandshakePointsToTheClientCertificate(t *testing.T) {
	certs := rig.NewCerts(t)
	pair, err := tls.LoadX509KeyPair(certs.ServerCert, certs.ServerKey)
	rig.Must(t, err)
	for name, linger := range map[string]int{"reset": 0, "close": -1} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
			rig.Must(t, err)
			defer listener.Close()
			go func() {
				if conn, err := listener.AcceptTCP(); err == nil {
					_ = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS13}).Handshake()
					_ = conn.SetLinger(linger)
					conn.Close()
				}
			}()
			c := guest("amqps://" + listener.Addr().String())
			c.CAFile = plugins.File(certs.CA)
			ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
			defer cancel()
			env, _ := plugintest.NewEnv()
			if _, err := c.Open(ctx, env); err == nil || !strings.Contains(err.Error(), "client certificate") {
				t.Errorf("got %v, want advice on the client certificate", err)
			}
		})
	}
}
