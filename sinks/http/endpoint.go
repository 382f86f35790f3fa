package http

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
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
	"stationgate/plugins/meter"
)

const (
	mostRedirects = 5
	mostFailures  = 16          // in a row, before an endpoint is down whatever else is under way
	longestWait   = time.Hour   // the most that Retry-After can ask for
	longestReply  = 64 << 10    // how much of a response is read, so that its connection can be used again
	replyTime     = time.Second // how long that reading may take
	idleTime      = 5 * time.Minute
	busyWait      = 100 * time.Millisecond // marks a refusal that is not about the bulletin, if the server names no wait
)

// endpoint turns an envelope into a request, and the response into an answer.
type endpoint struct {
	target
	method  string
	headers http.Header // of every request
	holdOn  []int
	pause   atomic.Pointer[pause] // Retry-After speaks for the whole server, not for one stream

	// These count requests: all that have succeeded, those under way, and those that have found the endpoint down
	// since the last success.
	delivered, underWay, failures atomic.Int64

	// A server may ask for the client's certificate only once it has seen the path. Go can then give it under
	// TLS 1.2 and HTTP/1.1 alone, by renegotiation. So older speaks those, and is used once it has done better.
	modern, older *http.Transport
	hasCert       bool
	useOlder      atomic.Bool

	readsBundles atomic.Bool // the server has said so
}

type pause struct {
	until  time.Time
	reason error
}

func newEndpoint(c *Config, text plugins.Secret, monitor plugins.Monitor) (*endpoint, error) {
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
	tlsConfig.Renegotiation = tls.RenegotiateFreelyAsClient
	transport := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		TLSClientConfig:        tlsConfig,
		ForceAttemptHTTP2:      true,
		MaxIdleConnsPerHost:    c.Connections,
		IdleConnTimeout:        idleTime,
		MaxResponseHeaderBytes: longestReply,
		DisableCompression:     true,
		// Dialling outlives a cancelled request, so it needs deadlines of its own.
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			conn, err := meter.Dial(ctx, &net.Dialer{Timeout: time.Minute, KeepAlive: meter.KeepAlive}, address, monitor)
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
		TLSHandshakeTimeout: time.Minute,
		// The gateway's deadline is renewed by an answer on any stream, so it can miss one request that hangs.
		ResponseHeaderTimeout: 10 * time.Minute,
	}
	older := transport.Clone()
	older.Protocols, older.TLSNextProto = new(http.Protocols), nil
	older.Protocols.SetHTTP1(true)
	older.TLSClientConfig.MaxVersion, older.TLSClientConfig.NextProtos = tls.VersionTLS12, nil
	return &endpoint{
		target: target, method: strings.ToUpper(c.Method), headers: headers, holdOn: c.HoldOn,
		modern: transport, older: older, hasCert: c.CertFile != "" && target.origin.Scheme == "https",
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
	conn, err := p.modern.NewClientConn(ctx, p.origin.Scheme, net.JoinHostPort(p.origin.Hostname(), port))
	if plugins.RefusedTLS(err) {
		return plugins.Later(p.failure(err))
	} else if err != nil {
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
	request, err := http.NewRequestWithContext(ctx, p.method, p.template.Expand(e, urlWord), bytes.NewReader(e.Body))
	if err != nil {
		return plugins.Never(errors.New("its headers make no valid URL"))
	}
	if request.Header = p.headersOf(e); e.Bundle {
		request.Header.Set("Content-Type", bundleType)
		request.URL.Path, request.URL.RawPath = bundlePath(request.URL.Path), bundlePath(request.URL.EscapedPath())
	}
	before := p.delivered.Load()
	p.underWay.Add(1)
	err = p.upload(request, e.Bundle)
	others := p.underWay.Add(-1)
	switch {
	case err == nil:
		p.delivered.Add(1)
		p.failures.Store(0)
	case plugins.AsRefusal(err) != nil || plugins.RefusedTLS(err) || ctx.Err() != nil:
	case p.delivered.Load() > before || p.failures.Add(1) < mostFailures && others > 0:
		// It may be down for this stream alone. If not, the last of the others to fail says so.
		return &plugins.Refusal{Err: err, Wait: busyWait}
	}
	return err
}

// upload returns nil once the server has confirmed the request's bulletin or bundle.
func (p *endpoint) upload(request *http.Request, isBundle bool) error {
	if isBundle {
		if err := p.askAboutBundles(request); err != nil {
			return err
		}
	}
	response, err := p.ask(request) //nolint:bodyclose // exchange has closed it
	if err != nil {
		return p.failure(err)
	}
	if err = p.answerFor(response); err == nil && isBundle && !namesBundles(response) {
		return p.noBundles(response)
	}
	return err
}

// ask makes a request, and makes it again with the older protocols if the server seems to miss the certificate.
func (p *endpoint) ask(request *http.Request) (*http.Response, error) {
	if p.useOlder.Load() {
		return exchange(p.older, request)
	}
	response, err := exchange(p.modern, request)
	if p.hasCert && (err == nil && response.StatusCode == http.StatusForbidden || err != nil && strings.Contains(err.Error(), "HTTP_1_1_REQUIRED")) {
		if second, err := exchange(p.older, request); err == nil && second.StatusCode != http.StatusForbidden {
			p.useOlder.Store(true)
			return second, nil
		}
	}
	return response, err
}

// exchange returns a response whose body has been read and closed. It leaves the request fit to be made again.
func exchange(transport *http.Transport, request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	request = request.WithContext(ctx)
	request.Body, _ = request.GetBody() // bytes in memory cannot fail
	response, err := (&http.Client{Transport: transport, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	defer time.AfterFunc(replyTime, cancel).Stop()
	_, _ = io.CopyN(io.Discard, response.Body, longestReply) // the status is the answer
	return response, nil
}

func (p *endpoint) headersOf(e *plugins.Envelope) http.Header {
	headers := make(http.Header, len(e.Headers)+len(p.headers)+2)
	values := make([]string, len(e.Headers))
	for i, h := range e.SentHeaders() {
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
	switch wait := retryAfter(r.Header); {
	case status == http.StatusRequestEntityTooLarge && r.Header.Get("Retry-After") != "":
		// RFC 9110 makes that temporary. It is about the size, so other streams need not wait.
		return &plugins.Refusal{Err: err, Wait: max(wait, busyWait)}
	case slices.Contains(p.holdOn, status):
		return plugins.Never(err)
	case wait > 0:
		p.pause.Store(&pause{time.Now().Add(wait), err})
		return &plugins.Refusal{Err: err, Wait: wait}
	case status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return err // the service behind a proxy is down, so another endpoint should take over
	case slices.Contains(busyStatuses, status) || r.Header.Get("Retry-After") != "":
		return &plugins.Refusal{Err: err, Wait: busyWait}
	}
	return plugins.Later(err)
}

// busyStatuses speak of the login or of the server's state, and not of the bulletin.
var busyStatuses = []int{
	http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired,
	http.StatusRequestTimeout, http.StatusLocked, http.StatusTooEarly, http.StatusTooManyRequests,
	http.StatusInsufficientStorage, http.StatusNetworkAuthenticationRequired,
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
