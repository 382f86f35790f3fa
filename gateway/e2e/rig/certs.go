package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certs is the PEM files of a private CA, a server at 127.0.0.1 or localhost, and a client named Station.
type Certs struct {
	CA, ServerCert, ServerKey, ClientCert, ClientKey string
}

// NewCerts makes a new CA and its two certificates.
func NewCerts(t testing.TB) *Certs {
	t.Helper()
	return NewCertsFor(t, "localhost")
}

// NewCertsFor is NewCerts for a server at 127.0.0.1 or another name.
func NewCertsFor(t testing.TB, server string) *Certs {
	t.Helper()
	dir := t.TempDir()
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		Must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	var (
		ca    *x509.Certificate
		caKey *ecdsa.PrivateKey
	)
	// The first certificate signs itself and the rest.
	issue := func(name string, template x509.Certificate) (certFile, keyFile string) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		Must(t, err)
		template.Subject = pkix.Name{CommonName: name}
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		if ca == nil {
			ca, caKey = &template, key
		}
		cert, err := x509.CreateCertificate(rand.Reader, &template, ca, key.Public(), caKey)
		Must(t, err)
		private, err := x509.MarshalPKCS8PrivateKey(key)
		Must(t, err)
		return write(name+".pem", "CERTIFICATE", cert), write(name+".key", "PRIVATE KEY", private)
	}
	var c Certs
	c.CA, _ = issue("ca", x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	c.ServerCert, c.ServerKey = issue("localhost", x509.Certificate{
		DNSNames: []string{server}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	c.ClientCert, c.ClientKey = issue(Station, x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	return &c
}
