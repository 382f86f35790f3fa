package plugins

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
)

// Login is the settings that name a user. Embed it in a config.
type Login struct {
	Username     string `toml:"username"`
	Password     Secret `toml:"password"`
	PasswordFile File   `toml:"password_file"`
}

// Validate reports settings that contradict each other.
func (l Login) Validate() error {
	if l.Password != "" && l.PasswordFile != "" {
		return errors.New("password_file: give either this or password, not both")
	}
	return nil
}

// Secret returns the password, reading its file anew.
func (l Login) Secret() (Secret, error) {
	if l.PasswordFile == "" {
		return l.Password, nil
	}
	text, err := os.ReadFile(string(l.PasswordFile))
	if err != nil {
		return "", fmt.Errorf("password_file: %w", err)
	}
	// Editors add a byte order mark and line ends.
	return Secret(strings.Trim(string(text), "\ufeff\r\n")), nil
}

// TLS is the settings of an encrypted connection. Embed it in a config.
type TLS struct {
	CAFile     File   `toml:"ca_file"`
	CertFile   File   `toml:"cert_file"`
	KeyFile    File   `toml:"key_file"`
	ServerName string `toml:"server_name"`
}

// Validate reports settings that are incomplete.
func (t TLS) Validate() error {
	if (t.CertFile == "") != (t.KeyFile == "") {
		return errors.New("cert_file: a client certificate needs both cert_file and key_file")
	}
	return nil
}

// ClientConfig reads the files, and returns a new config each time.
func (t TLS) ClientConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	if t.CAFile != "" {
		pem, err := os.ReadFile(string(t.CAFile))
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(pem), "\ufeff"))) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(string(t.CertFile), string(t.KeyFile))
		if err != nil {
			return nil, fmt.Errorf("cert_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// RefusedTLS reports whether one side of a TLS handshake said no to the other, as to its certificate. Unlike a
// broken link, that will happen again, so an error of Open should be marked with Later.
func RefusedTLS(err error) bool {
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && alert.Op == "remote error" ||
		errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError))
}
