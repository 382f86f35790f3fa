//go:build servers

package sinks

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// apacheConf wants a client certificate for one path only, and so can ask for it only after the request.
const apacheConf = `ServerName localhost
PidFile pid
DefaultRuntimeDir .
ErrorLog /dev/stderr
User nobody
Group nogroup
LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
LoadModule ssl_module /usr/lib/apache2/modules/mod_ssl.so
LoadModule http2_module /usr/lib/apache2/modules/mod_http2.so
LoadModule proxy_module /usr/lib/apache2/modules/mod_proxy.so
LoadModule proxy_http_module /usr/lib/apache2/modules/mod_proxy_http.so
Listen %s
SSLEngine on
SSLCertificateFile %s
SSLCertificateKeyFile %s
SSLCACertificateFile %s
%s
<Location /obs>
	SSLVerifyClient require
	ProxyPass http://%s/obs
</Location>
`

func TestApacheMayAskForTheCertificateAfterTheRequest(t *testing.T) {
	t.Parallel()
	for name, protocols := range map[string]string{
		"TLS 1.2": "SSLProtocol TLSv1.2", "TLS 1.3": "", "HTTP 2": "Protocols h2 http/1.1", "HTTP 2 on TLS 1.2": "SSLProtocol TLSv1.2\nProtocols h2 http/1.1",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var ledger rig.Ledger
			certs, addr, dir := rig.NewCerts(t), rig.Loopback(rig.FreePort()), t.TempDir()
			conf := fmt.Sprintf(apacheConf, addr, certs.ServerCert, certs.ServerKey, certs.CA, protocols, newReceiver(t, &ledger, nil).Addr)
			rig.Must(t, os.WriteFile(filepath.Join(dir, "conf"), []byte(conf), 0o600))
			apache, err := rig.Spawn(exec.Command("/usr/sbin/apache2", "-DFOREGROUND", "-d", dir, "-f", "conf"), filepath.Join(dir, "log"))
			rig.Must(t, err)
			defer func() {
				apache.Signal(syscall.SIGTERM)
				if err := apache.Wait(); t.Failed() {
					log, _ := os.ReadFile(filepath.Join(dir, "log"))
					t.Logf("Apache ended with %v:\n%s", err, log)
				}
			}()
			s := startStation(t, plainHTTPSink("https://"+addr+"/obs")+
				fmt.Sprintf("ca_file = %q\ncert_file = %q\nkey_file = %q\n", certs.CA, certs.ClientCert, certs.ClientKey))
			s.expect(&ledger, "minutes", minutes(0, 20)...)
			if tally := ledger.Settle(t); tally.Repeats > 0 {
				t.Errorf("%+v", tally)
			}
		})
	}
}
