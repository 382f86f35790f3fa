package http

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"stationgate/plugins"
)

// longestLoginPause is the most that a stream waits to try a refused login again.
const longestLoginPause = 8 * time.Minute

// login has the headers of every request, and spares the link the requests of streams whose login is refused.
// A refusal is not taken for the whole server's, since it may mind only one station.
type login struct {
	config  *Config
	mu      sync.Mutex
	headers http.Header
	refused map[streamID]loginRefusal
}

type loginRefusal struct {
	first, next time.Time
	answer      error
}

// headersFor returns the headers for a stream's next request, or else the refusal that still stands. While a
// stream is refused it reads the password's file each time, so that a new one is tried at once.
func (l *login) headersFor(id streamID) (http.Header, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	refusal, refused := l.refused[id]
	if !refused {
		return l.headers, nil
	}
	if headers, err := l.config.fixedHeaders(); err == nil && headers.Get("Authorization") != l.headers.Get("Authorization") {
		l.headers = headers
		clear(l.refused)
	} else if time.Now().Before(refusal.next) {
		return nil, refusal.answer
	}
	return l.headers, nil
}

// record takes in the response to a stream's request. A refused one waits a quarter of the time that it has been
// refused for.
func (l *login) record(id streamID, status int, answer error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !refusesLogin(status) || plugins.AsRefusal(answer).Final {
		delete(l.refused, id)
		return
	}
	now, first := time.Now(), l.refused[id].first
	if first.IsZero() {
		first = now
	}
	l.refused[id] = loginRefusal{first, now.Add(min(now.Sub(first)/4, longestLoginPause)), answer}
}

func refusesLogin(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusProxyAuthRequired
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
