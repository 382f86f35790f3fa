// Package ftp is the sink that writes files to an FTP server, with explicit TLS or without. It logs in and
// speaks the protocol; package remote does the rest.
package ftp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"stationgate/plugins"
	"stationgate/sinks/internal/remote"
)

const mostConnections = 32

// Config is the settings of an FTP sink.
type Config struct {
	remote.Settings
	plugins.TLS
	Connections int `toml:"connections"` // the most logins at once; all but one are for a backlog
}

// NewConfig returns the defaults.
func NewConfig() *Config { return &Config{Settings: remote.Settings{Rename: true}, Connections: 8} }

// Validate reports every setting that is wrong.
func (c *Config) Validate() error {
	errs := append(c.Problems("ftp", "ftps"), c.TLS.Validate())
	for i, text := range c.URLs {
		switch u, _ := remote.ParseURL(text); { // Problems has reported a wrong one.
		case u.Scheme == "ftp" && c.TLS != plugins.TLS{}:
			errs = append(errs, fmt.Errorf("urls: entry %d is not encrypted, though there are certificate settings; start it with ftps://", i+1))
		case u.Port == "990":
			errs = append(errs, fmt.Errorf("urls: entry %d has port 990, which is for implicit TLS; ftps:// is explicit TLS, usually on port 21", i+1))
		}
	}
	if c.Connections < 1 || c.Connections > mostConnections {
		errs = append(errs, fmt.Errorf("connections: %d is not from 1 to %d", c.Connections, mostConnections))
	}
	return errors.Join(errs...)
}

// Open logs in.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	return c.OpenWith(ctx, env, c.dial)
}

// Check reads the certificates and, when live, tries each server.
func (c *Config) Check(ctx context.Context, env plugins.Env, live bool) (notes []string, err error) {
	if _, err := c.ClientConfig(); err != nil {
		return nil, err
	}
	if live {
		notes, err = c.Try(ctx, env, c.dial)
	}
	for _, name := range c.Traits().Endpoints {
		if strings.HasPrefix(name, "ftp:") && (c.Password != "" || c.PasswordFile != "") {
			notes = append(notes, "the login travels unencrypted to "+name+": use ftps:// if the server has it")
		}
	}
	return notes, err
}
