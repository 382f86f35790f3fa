package admin

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"stationgate/gateway/commands"
	"stationgate/gateway/config"
	"stationgate/gateway/health"
	"stationgate/gateway/ingest"
	"stationgate/gateway/stored"
	"stationgate/plugins"
)

const (
	quickAnswer = 20 * time.Second
	slowAnswer  = time.Hour // resending a year is one request
)

// The errors that a caller may want to wait out.
var (
	ErrStopped     = errors.New("stationgate is not running")
	ErrFrozen      = fmt.Errorf("stationgate has not answered for %v", quickAnswer)
	ErrUnavailable = errors.New("unavailable")
)

// Client speaks to a Server.
type Client struct {
	http  http.Client
	close func()
}

func newClient(dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{close: func() {}, http: http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}}}
}

// Dial returns a client of the daemon at the socket, once it has answered.
func Dial(ctx context.Context, socket string) (*Client, error) {
	c := newClient(func(ctx context.Context) (net.Conn, error) { return dialSocket(ctx, socket) })
	_, err := call[string](ctx, c, quickAnswer, "GET /v1/ping", nil, nil)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("%w: nothing listens at %s", ErrStopped, socket)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("this user may not open %s; use sudo, or join the group that stationgate runs as", socket)
	case err != nil:
		return nil, err
	}
	return c, nil
}

// Local returns a client that s serves within this process.
func Local(ctx context.Context, s *Server) *Client {
	ctx, cancel := context.WithCancel(ctx)
	listener := bufconn.Listen(256 << 10)
	var serving sync.WaitGroup
	serving.Go(func() { _ = s.ServeSocket(ctx, listener) }) // it fails only once ctx has ended
	c := newClient(listener.DialContext)
	c.http.Transport.(*http.Transport).DisableKeepAlives = true // A deadline of bufconn can strike the next request.
	c.close = func() { cancel(); serving.Wait() }
	return c
}

// Close ends the client's connections.
func (c *Client) Close() {
	c.http.CloseIdleConnections()
	c.close()
}

// send makes a request such as "GET /v1/status". The response is one that succeeded.
func (c *Client) send(ctx context.Context, route string, query url.Values, body io.Reader) (*http.Response, error) {
	method, path, _ := strings.Cut(route, " ")
	target := url.URL{Scheme: "http", Host: "stationgate", Path: path, RawQuery: query.Encode()}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), body)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from stationgate: %w", errors.Unwrap(err))
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	reason, _ := io.ReadAll(response.Body) // a part of the reason will do
	if reason = bytes.TrimSpace(reason); response.StatusCode == http.StatusServiceUnavailable {
		return nil, fmt.Errorf("%w: %s", ErrUnavailable, reason)
	}
	return nil, errors.New(string(reason))
}

func call[T any](ctx context.Context, c *Client, limit time.Duration, route string, query url.Values, body io.Reader) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	response, err := c.send(ctx, route, query, body)
	if limit == quickAnswer && errors.Is(err, context.DeadlineExceeded) {
		return result, ErrFrozen
	} else if err != nil {
		return result, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&result)
	return result, err
}

// post is call for a request whose body is JSON.
func post[T any](ctx context.Context, c *Client, route string, request any) (result T, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	return call[T](ctx, c, 2*time.Minute, route, nil, bytes.NewReader(body))
}

// eachLine passes on a stream's lines, with their line ends. A line is valid only during visit.
func (c *Client) eachLine(ctx context.Context, route string, query url.Values, visit func(line []byte) error) error {
	response, err := c.send(ctx, route, query, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var line []byte
	for lines := bufio.NewReaderSize(response.Body, 256<<10); ; {
		part, err := lines.ReadSlice('\n')
		line = append(line, part...)
		switch {
		case err == nil:
			if err := visit(line); err != nil {
				return err
			}
			line = line[:0]
		case errors.Is(err, bufio.ErrBufferFull):
		case !errors.Is(err, io.EOF):
			return fmt.Errorf("the answer broke off: %w", err)
		case response.Trailer.Get(errorTrailer) != "":
			return errors.New(response.Trailer.Get(errorTrailer))
		default:
			return nil
		}
	}
}

// Status returns the gateway's state.
func (c *Client) Status(ctx context.Context) (Report, error) {
	return call[Report](ctx, c, quickAnswer, "GET /v1/status", nil, nil)
}

// HasRead tells, for each input, whether the spool knows how far it has read.
func (c *Client) HasRead(ctx context.Context) (map[string]bool, error) {
	return call[map[string]bool](ctx, c, quickAnswer, "GET /v1/has-read", nil, nil)
}

// Reload has the daemon read its config again.
func (c *Client) Reload(ctx context.Context) (config.Changes, error) {
	return call[config.Changes](ctx, c, 2*time.Minute, "POST /v1/reload", nil, nil)
}

// List visits a Row, as a JSON line, for each selected bulletin.
func (c *Client) List(ctx context.Context, sel stored.Selection, visit func(line []byte) error) error {
	return c.eachLine(ctx, "GET /v1/list", selectionQuery(sel), visit)
}

// Export visits the envelope, as a JSON line, of each selected bulletin.
func (c *Client) Export(ctx context.Context, sel stored.Selection, visit func(line []byte) error) error {
	return c.eachLine(ctx, "GET /v1/export", selectionQuery(sel), visit)
}

// Follow is Export for what is accepted from now on.
func (c *Client) Follow(ctx context.Context, kinds []string, visit func(line []byte) error) error {
	return c.eachLine(ctx, "GET /v1/follow", url.Values{"kind": kinds}, visit)
}

// Resend queues the selected bulletins again, and returns how many.
func (c *Client) Resend(ctx context.Context, sel stored.Selection, via string) (stored.Resent, error) {
	query := selectionQuery(sel)
	query.Set("via", via)
	return call[stored.Resent](ctx, c, slowAnswer, "POST /v1/resend", query, nil)
}

// RecentLog returns the end of the daemon's log.
func (c *Client) RecentLog(ctx context.Context) (string, error) {
	return call[string](ctx, c, slowAnswer, "GET /v1/log", nil, nil)
}

// AcknowledgeLosses ends the alarms for what has been lost, and returns them.
func (c *Client) AcknowledgeLosses(ctx context.Context) ([]health.Alarm, error) {
	return call[[]health.Alarm](ctx, c, slowAnswer, "POST /v1/acknowledge", nil, nil)
}

// Relabel queues the selected undelivered bulletins again, under the names that the config gives now.
func (c *Client) Relabel(ctx context.Context, sel stored.Selection, formerID string) (stored.Resent, error) {
	query := selectionQuery(sel)
	query.Set("relabel", formerID)
	return call[stored.Resent](ctx, c, slowAnswer, "POST /v1/resend", query, nil)
}

// Drop counts the selected undelivered bulletins by kind and, if confirmed, gives them up.
func (c *Client) Drop(ctx context.Context, sel stored.Selection, confirm bool) (Dropped, error) {
	query := selectionQuery(sel)
	query.Set("confirm", strconv.FormatBool(confirm))
	return call[Dropped](ctx, c, slowAnswer, "POST /v1/drop", query, nil)
}

// Submit hands in about BatchBytes of bulletins, or a single larger one.
func (c *Client) Submit(ctx context.Context, bulletins []plugins.Bulletin) (ingest.Receipt, error) {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(bulletins); err != nil {
		return ingest.Receipt{}, err
	}
	return call[ingest.Receipt](ctx, c, 5*time.Minute, "POST /v1/submit", nil, &body)
}

// Import hands in what Export gave.
func (c *Client) Import(ctx context.Context, export io.Reader) (Outcome, error) {
	return call[Outcome](ctx, c, 24*slowAnswer, "POST /v1/import", nil, export)
}

// Command runs a line on a device, or a gateway verb, and waits for its result.
func (c *Client) Command(ctx context.Context, line, input string) (commands.Entry, error) {
	query := url.Values{"input": {input}, "sudo": {os.Getenv("SUDO_USER")}}
	return call[commands.Entry](ctx, c, slowAnswer, "POST /v1/commands", query, strings.NewReader(line))
}

// Commands returns the journal, newest first.
func (c *Client) Commands(ctx context.Context) ([]commands.Entry, error) {
	return call[[]commands.Entry](ctx, c, quickAnswer, "GET /v1/commands", nil, nil)
}

// Fetch visits up to most of the oldest envelopes that a pull sink is owed, waiting a while for the first.
func (c *Client) Fetch(ctx context.Context, sink string, most int, wait time.Duration, visit func(line []byte) error) error {
	query := url.Values{"max": {strconv.Itoa(most)}, "wait": {wait.String()}}
	return c.eachLine(ctx, "GET /v1/pull/"+sink+"/fetch", query, visit)
}

// Acknowledge counts fetched bulletins as delivered.
func (c *Client) Acknowledge(ctx context.Context, sink string, uuids []string) error {
	body, _ := json.Marshal(uuids) // strings always marshal
	_, err := call[struct{}](ctx, c, quickAnswer, "POST /v1/pull/"+sink+"/ack", nil, bytes.NewReader(body))
	return err
}
