package http

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"stationgate/plugins"
)

const (
	mostRedirects = 5
	longestWait   = time.Hour   // the most that Retry-After can ask for
	longestReply  = 64 << 10    // how much of a response is read, so that its connection can be used again
	replyTime     = time.Second // how long that reading may take
	idleTime      = 5 * time.Minute
)

// endpoint turns an envelope into a request, and the response into an answer.
type endpoint struct {
	target
	method    string
	headers   http.Header // of every request
	holdOn    []int
	transport *http.Transport
	client    *http.Client
	pause     atomic.Pointer[pause] // Retry-After speaks for the whole server, not for one kind
}

type pause struct {
	until  time.Time
	reason error
}

func newEndpoint(c *Config, text plugins.Secret) (*endpoint, error) {
	target, err := parseTarget(text)
	if err != nil {
		return nil, fmt.Errorf("urls: an entry %w", err)
	}
	headers, err := c.fixedHeaders()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := c.ClientConfig()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		TLSClientConfig:        tlsConfig,
		ForceAttemptHTTP2:      true,
		MaxIdleConnsPerHost:    c.Connections,
		IdleConnTimeout:        idleTime,
		MaxResponseHeaderBytes: longestReply,
		DisableCompression:     true,
		// Dialling outlives a cancelled request, so it needs deadlines of its own.
		DialContext:         (&net.Dialer{Timeout: time.Minute}).DialContext,
		TLSHandshakeTimeout: time.Minute,
		// The gateway's deadline is renewed by an answer on any stream, so it can miss one request that hangs.
		ResponseHeaderTimeout: 10 * time.Minute,
	}
	return &endpoint{
		target: target, method: strings.ToUpper(c.Method), headers: headers, holdOn: c.HoldOn,
		transport: transport, client: &http.Client{Transport: transport, CheckRedirect: checkRedirect},
	}, nil
}

func (c *Config) fixedHeaders() (http.Header, error) {
	r := http.Request{Header: http.Header{"User-Agent": {"stationgate"}, "Content-Type": {"application/octet-stream"}}}
	for name, value := range c.Headers {
		r.Header.Set(name, string(value))
	}
	if c.Username != "" {
		password, err := c.Secret()
		if err != nil {
			return nil, err
		}
		r.SetBasicAuth(c.Username, string(password))
	}
	if c.TokenFile != "" {
		secret, err := plugins.Login{PasswordFile: c.TokenFile}.Secret()
		if err != nil {
			return nil, fmt.Errorf("token_file: %w", errors.Unwrap(err))
		}
		token := strings.TrimSpace(string(secret))
		if token == "" || !httpguts.ValidHeaderFieldValue(token) {
			return nil, fmt.Errorf("token_file: %s must hold the token alone, on one line", c.TokenFile)
		}
		r.Header.Set("Authorization", "Bearer "+token)
	}
	return r.Header, nil
}

// checkRedirect allows only a redirect that keeps the method and the body, and stays on the same server.
func checkRedirect(next *http.Request, via []*http.Request) error {
	status, first := next.Response.StatusCode, via[0].URL
	keepsBody := status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
	if !keepsBody || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host || len(via) > mostRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

func (p *endpoint) probe(ctx context.Context) error {
	port := cmp.Or(p.origin.Port(), map[string]string{"http": "80", "https": "443"}[p.origin.Scheme])
	conn, err := p.transport.NewClientConn(ctx, p.origin.Scheme, net.JoinHostPort(p.origin.Hostname(), port))
	if err != nil {
		return p.failure(err)
	}
	_ = conn.Close() // it has served its purpose
	return nil
}

// failure returns err without any URL, which may hold a token. net/http quotes the request's URL in its
// errors, and a redirect's.
func (p *endpoint) failure(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if strings.Contains(err.Error(), "Location header") {
		err = errors.New("it redirects to something that is not a URL")
	}
	return fmt.Errorf("%s: %w", &p.origin, err)
}

// deliver returns the gateway's answer for one envelope.
func (p *endpoint) deliver(ctx context.Context, e *plugins.Envelope) error {
	if pause := p.pause.Load(); pause != nil && time.Until(pause.until) > 0 {
		return &plugins.Refusal{Err: pause.reason, Wait: time.Until(pause.until)}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, p.method, p.template.Expand(e, urlWord), bytes.NewReader(e.Body))
	if err != nil {
		return plugins.Never(errors.New("its headers make no valid URL"))
	}
	request.Header = p.headersOf(e)
	response, err := p.client.Do(request)
	if err != nil {
		return p.failure(err)
	}
	defer response.Body.Close()
	defer time.AfterFunc(replyTime, cancel).Stop()
	_, _ = io.CopyN(io.Discard, response.Body, longestReply) // the status is the answer
	return p.answerFor(response)
}

func (p *endpoint) headersOf(e *plugins.Envelope) http.Header {
	headers := make(http.Header, len(e.Headers)+len(p.headers)+2)
	values := make([]string, len(e.Headers))
	for i, h := range e.Headers {
		// Setting the map itself keeps the spelling, which Header.Set would change.
		if name := percentEncode(h.Name, isUnreserved); name != "" && !isReserved(name) {
			values[i] = headerValue(h.Value)
			headers[name] = values[i : i+1 : i+1]
		}
	}
	maps.Copy(headers, p.headers)
	headers["Idempotency-Key"] = []string{headerValue(e.Get(plugins.UUID))}
	if e.Encoding != "" {
		headers["Content-Encoding"] = []string{e.Encoding}
	}
	return headers
}

// answerFor turns a response into the gateway's answer. It quotes only the status, since servers echo URLs and
// tokens.
func (p *endpoint) answerFor(r *http.Response) error {
	status := r.StatusCode
	if status/100 == 2 {
		return nil
	}
	err := fmt.Errorf("%s answered %d %s%s", &p.origin, status, http.StatusText(status), advice(r))
	if slices.Contains(p.holdOn, status) {
		return plugins.Never(err)
	}
	if wait := retryAfter(r.Header); wait > 0 {
		p.pause.Store(&pause{time.Now().Add(wait), err})
		return &plugins.Refusal{Err: err, Wait: wait}
	}
	if status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout {
		return err // the service behind a proxy is down, so another endpoint should take over
	}
	return plugins.Later(err)
}

func advice(r *http.Response) string {
	switch r.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return ": check the username and password, or the token"
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		return ": check urls and method"
	}
	if to, err := r.Location(); err == nil && r.StatusCode/100 == 3 {
		return fmt.Sprintf(", a redirect to %s://%s that is not safe to follow: put the final address in urls", to.Scheme, to.Host)
	}
	return ""
}

// retryAfter returns the wait that a response asks for. A date is measured by the server's clock, since the
// station's may be wrong.
func retryAfter(h http.Header) time.Duration {
	text := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, longestWait)
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), longestWait)
}
