// Package sftp is the sink that writes files to an SFTP server. It logs in and speaks the protocol;
// package remote does the rest.
package sftp

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"stationgate/plugins"
	"stationgate/sinks/internal/remote"
)

// Config is the settings of an SFTP sink.
type Config struct {
	remote.Settings
	KeyFile  plugins.File `toml:"key_file"` // a private key; the password is then also tried as its passphrase
	HostKeys []string     `toml:"host_key"` // the fingerprints that are trusted
}

// NewConfig returns the defaults.
func NewConfig() *Config { return &Config{Settings: remote.Settings{Rename: true}} }

// Validate reports every setting that is wrong. It lets host_key be missing, so that a live check can show it.
func (c *Config) Validate() error {
	errs := c.Problems("sftp")
	if c.KeyFile == "" && c.Password == "" && c.PasswordFile == "" {
		errs = append(errs, errors.New("key_file: give this, or else password or password_file"))
	}
	for i, key := range c.HostKeys {
		if fingerprintIn(key) == "" {
			errs = append(errs, fmt.Errorf("host_key: entry %d is not a fingerprint, which is SHA256: and 43 characters; "+
				"remove it, and `stationgate check --live` shows the server's", i+1))
		}
	}
	return errors.Join(errs...)
}

// fingerprintIn returns the fingerprint in a text, which may be a whole line of ssh-keygen -l, or else "".
func fingerprintIn(text string) string {
	for word := range strings.FieldsSeq(text) {
		word = strings.TrimRight(word, "=.")
		digits, ok := strings.CutPrefix(word, "SHA256:")
		if sum, err := base64.RawStdEncoding.DecodeString(digits); ok && err == nil && len(sum) == 32 {
			return word
		}
	}
	return ""
}

// Open logs in.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	return c.OpenWith(ctx, env, c.dial)
}

// Check reads the key and, when live, tries each server.
func (c *Config) Check(ctx context.Context, env plugins.Env, live bool) ([]string, error) {
	if _, err := c.logins(); err != nil {
		return nil, err
	}
	if live {
		return c.Try(ctx, env, c.dial)
	}
	if len(c.HostKeys) == 0 {
		return nil, errors.New("host_key: required, or nothing is sent; `stationgate check --live` shows the server's")
	}
	return nil, nil
}
