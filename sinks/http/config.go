// Package http is the sink that makes one HTTP request for each bulletin or bundle.
// Of this module it imports only the contract and package meter.
package http

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"stationgate/plugins"
)

// Config is the settings of an HTTP sink. URLs and header values often hold tokens, so they are
// never shown.
type Config struct {
	URLs        []plugins.Secret          `toml:"urls"` // templates, one for each endpoint
	Method      string                    `toml:"method"`
	Headers     map[string]plugins.Secret `toml:"headers"`
	TokenFile   plugins.File              `toml:"token_file"` // of a bearer token
	HoldOn      []int                     `toml:"hold_on"`    // statuses that blame the bulletin itself
	Connections int                       `toml:"connections"`
	plugins.Login
	plugins.TLS
}

// NewConfig returns the defaults.
func NewConfig() *Config {
	return &Config{
		Method:      http.MethodPost,
		HoldOn:      []int{http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity},
		Connections: 8,
	}
}

// Validate reports every setting that is wrong.
func (c *Config) Validate() error {
	errs := []error{c.Login.Validate(), c.TLS.Validate()}
	bad := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }

	if len(c.URLs) == 0 {
		bad(`urls: required, such as ["https://obs.example/bulletins"]`)
	}
	for i, text := range c.URLs {
		if _, err := parseTarget(text); err != nil {
			bad("urls: entry %d %w", i+1, err)
		}
	}
	if methods := []string{http.MethodPost, http.MethodPut, http.MethodPatch}; !slices.Contains(methods, strings.ToUpper(c.Method)) {
		bad("method: %q is not one of %v", c.Method, methods)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			bad(`headers: a name holds a space or another character that HTTP forbids; write { Name = "value" }`)
		case !httpguts.ValidHeaderFieldValue(string(c.Headers[name])):
			bad("headers: the value of %s holds a line end or a control character", name)
		case isReserved(name):
			bad("headers: %s is set by the gateway itself; remove it", name)
		}
	}
	if c.Username == "" && (c.Password != "" || c.PasswordFile != "") {
		bad("username: required with a password; for a bearer token, use token_file")
	}
	if c.Username != "" && c.TokenFile != "" {
		bad("token_file: give either this or username, not both")
	}
	for _, status := range c.HoldOn {
		if status < 400 || status > 599 {
			bad("hold_on: %d is not an error status, from 400 to 599", status)
		}
	}
	if c.Connections < 1 || c.Connections > 256 {
		bad("connections: %d is not between 1 and 256", c.Connections)
	}
	return errors.Join(errs...)
}

// Traits names each endpoint by its scheme and host alone.
func (c *Config) Traits() plugins.Traits {
	traits := plugins.Traits{Encoding: true, Bundles: true}
	for i, text := range c.URLs {
		traits.Bundles = traits.Bundles && plugins.SuitsBundles(string(text))
		name := fmt.Sprint("entry ", i+1)
		if t, err := parseTarget(text); err == nil {
			name = t.origin.String()
		}
		if slices.Contains(traits.Endpoints, name) {
			name = fmt.Sprintf("%s (%d)", name, i+1)
		}
		traits.Endpoints = append(traits.Endpoints, name)
	}
	return traits
}

// Check connects to each endpoint, when live. It makes no request, and so cannot try the login.
func (c *Config) Check(ctx context.Context, env plugins.Env, live bool) (notes []string, err error) {
	if _, err := c.ClientConfig(); err != nil {
		return nil, err
	}
	var errs []error
	for i, name := range c.Traits().Endpoints {
		if strings.HasPrefix(name, "http:") && (c.Username != "" || c.TokenFile != "") {
			notes = append(notes, "the login travels unencrypted to "+name+": use https")
		}
		if !live {
			continue
		}
		env.Endpoint = i
		s, err := c.Open(ctx, env)
		if err != nil {
			errs = append(errs, fmt.Errorf("urls: %w", err))
			continue
		}
		notes, errs = append(notes, name+" takes connections; only a bulletin can try the path and the login"), append(errs, s.Close())
	}
	return notes, errors.Join(errs...)
}

// target is one of the URLs.
type target struct {
	origin   url.URL // the scheme and host, which are fit to show
	template plugins.Template
}

// parseTarget never quotes the URL, nor passes on an error that might.
func parseTarget(text plugins.Secret) (target, error) {
	template, err := plugins.ParseTemplate(string(text))
	if err != nil {
		return target{}, errors.New("has a {placeholder} that is unclosed, or is not kind, level, input or a header's name")
	}
	sample := plugins.NewEnvelope("", nil)
	u, err := url.Parse(template.Expand(&sample, func(string) string { return "a" }))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return target{}, errors.New("is not a URL such as https://obs.example/bulletins")
	}
	// With a slash in it, "http://user:123/x@host" would parse as a host named user.
	if u.User != nil || u.Port() != "" && strings.Contains(string(text), "@") {
		return target{}, errors.New("seems to hold a login: give that as username and password, and write any other @ as %40")
	}
	if other, err := url.Parse(template.Expand(&sample, func(string) string { return "b" })); err != nil || other.Host != u.Host {
		return target{}, errors.New("has a placeholder in its host; only the path and the query may have them")
	}
	if strings.Contains(u.RawQuery, " ") {
		return target{}, errors.New("has a space in its query; write it as %20")
	}
	return target{url.URL{Scheme: u.Scheme, Host: u.Host}, template}, nil
}
