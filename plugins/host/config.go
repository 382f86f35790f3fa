package host

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"stationgate/plugins"
)

// Program is the settings of a plugin, be it a sink or an input.
type Program struct {
	Command     []string                `toml:"command" secret:""` // the program and its arguments; no shell reads them
	Settings    map[string]any          `toml:"settings"`          // the plugin's own
	SecretFiles map[string]plugins.File `toml:"secret_files"`      // further settings, each read from a file
	Env         map[string]string       `toml:"env"`               // its environment, beside PATH and LANG
	SHA256      string                  `toml:"sha256"`            // of the program, or of the script that it runs

	// Leeway is added to the time that the plugin has to stop in. It is for tests on busy machines.
	Leeway time.Duration `toml:"-"`

	base  string
	quota *quota // shared by all its runs, so that a restart does not renew it
}

// SetBase names the folder in which the program runs, and from which a relative command counts.
func (p *Program) SetBase(dir string) { p.base = dir }

// Validate reports every problem with the settings.
func (p *Program) Validate() error {
	var errs []error
	if len(p.Command) == 0 || p.Command[0] == "" {
		errs = append(errs, errors.New(`command: required, such as ["/usr/lib/stationgate/plugins/mqtt"]`))
	}
	if sum, err := hex.DecodeString(p.SHA256); p.SHA256 != "" && (err != nil || len(sum) != 32) {
		errs = append(errs, errors.New("sha256: must be the 64 hex digits that sha256sum prints"))
	}
	if _, err := json.Marshal(p.Settings); err != nil {
		errs = append(errs, fmt.Errorf("settings: must be values that JSON can carry: %w", err))
	}
	for _, key := range slices.Sorted(maps.Keys(p.SecretFiles)) {
		if _, both := p.Settings[key]; both {
			errs = append(errs, fmt.Errorf("secret_files: %q is in settings too; give it only once", key))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.HasPrefix(name, "PLUGIN_") {
			errs = append(errs, fmt.Errorf("env: %q cannot be set; a name has no = and does not start with PLUGIN_", name))
		}
	}
	return errors.Join(errs...)
}

// settings returns the JSON that the plugin is opened with, and the texts in it that are secret.
func (p *Program) settings() (text string, secrets []string, err error) {
	all := map[string]any{}
	maps.Copy(all, p.Settings)
	for key, file := range p.SecretFiles {
		secret, err := plugins.Login{PasswordFile: file}.Secret()
		if err != nil {
			return "", nil, fmt.Errorf("secret_files: %s: %w", key, errors.Unwrap(err))
		}
		all[key] = string(secret)
		// Output is cleaned a line at a time.
		secrets = append(secrets, strings.FieldsFunc(string(secret), func(r rune) bool { return r == '\n' || r == '\r' })...)
	}
	secrets = appendSecrets(secrets, "", p.Settings)
	for name, value := range p.Env {
		secrets = appendSecrets(secrets, name, value)
	}
	encoded, err := json.Marshal(all)
	return string(encoded), secrets, err
}

// appendSecrets finds the values that are secrets by their name, and the passwords within URLs.
func appendSecrets(secrets []string, key string, value any) []string {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			secrets = appendSecrets(secrets, key, inner)
		}
	case []any:
		for _, inner := range value {
			secrets = appendSecrets(secrets, key, inner)
		}
	case string:
		if regexp.MustCompile(`(?i)(passw(or)?d|passphrase|secret|token|(api|access|secret)_?key)$`).MatchString(key) {
			return append(secrets, value)
		}
		if found := regexp.MustCompile(`://[^:/@]*:(.+)@`).FindStringSubmatch(value); found != nil {
			return append(secrets, found[1])
		}
	}
	return secrets
}

func (p *Program) check(live bool, open func() (io.Closer, error)) ([]string, error) {
	if !live {
		_, err := p.locate()
		return nil, err
	}
	opened, err := open()
	if err != nil {
		return nil, err
	}
	return []string{"the plugin started, and took its settings"}, opened.Close()
}

// SinkConfig is a sink of type "plugin".
type SinkConfig struct {
	Program
	// Endpoints has a table for each endpoint, which is laid over Settings. Each has a process of its own.
	Endpoints []map[string]any `toml:"endpoints"`
}

// NewSinkConfig returns the defaults.
func NewSinkConfig() *SinkConfig { return &SinkConfig{Program: Program{quota: newQuota()}} }

// at returns the program with the settings of one endpoint.
func (c *SinkConfig) at(endpoint int) *Program {
	p := c.Program
	if endpoint < len(c.Endpoints) {
		p.Settings = map[string]any{}
		maps.Copy(p.Settings, c.Settings)
		for key, value := range c.Endpoints[endpoint] {
			maps.DeleteFunc(p.Settings, func(shared string, _ any) bool { return strings.EqualFold(shared, key) })
			p.Settings[key] = value
		}
	}
	return &p
}

// Validate reports the problems of the first endpoint that has any.
func (c *SinkConfig) Validate() (err error) {
	for i := range max(len(c.Endpoints), 1) {
		err = cmp.Or(err, c.at(i).Validate())
	}
	return err
}

// Traits allows commands and compression, since only the running plugin can tell whether it has them.
// Endpoints are shown by number, since their settings may hold secrets.
func (c *SinkConfig) Traits() plugins.Traits {
	traits := plugins.Traits{Commands: true, Encoding: true}
	for i := range c.Endpoints {
		traits.Endpoints = append(traits.Endpoints, fmt.Sprint("endpoint ", i+1))
	}
	return traits
}

// Check looks at the program's file and, when live is set, opens the plugin for each endpoint.
func (c *SinkConfig) Check(ctx context.Context, env plugins.Env, live bool) (notes []string, err error) {
	open := func() (io.Closer, error) { return c.Open(ctx, env) }
	if !live || len(c.Endpoints) < 2 {
		return c.check(live, open)
	}
	var errs []error
	for i, name := range c.Traits().Endpoints {
		env.Endpoint = i
		if found, err := c.check(live, open); err != nil {
			errs = append(errs, fmt.Errorf("endpoints: %s: %w", name, err))
		} else {
			notes = append(notes, name+": "+found[0])
		}
	}
	return notes, errors.Join(errs...)
}

// InputConfig is an input of type "plugin".
type InputConfig struct{ Program }

// NewInputConfig returns the defaults.
func NewInputConfig() *InputConfig { return &InputConfig{Program{quota: newQuota()}} }

// Check looks at the program's file and, when live is set, opens the plugin without running it.
func (c *InputConfig) Check(ctx context.Context, env plugins.Env, live bool) ([]string, error) {
	return c.check(live, func() (io.Closer, error) { return c.Open(ctx, env) })
}
