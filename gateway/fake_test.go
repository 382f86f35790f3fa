package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/delivery"
	"stationgate/gateway/health"
	"stationgate/gateway/stored"
	"stationgate/gateway/supervise"
	"stationgate/plugins"
)

// farSide is a sink's config and everything behind it, on a link that takes time.
type farSide struct {
	endpoints []string
	pulled    bool
	orderly   bool // it sends nothing that is withdrawn, and nothing of a stream after one that got no answer

	mu      sync.Mutex
	down    map[int]bool
	silent  bool
	delay   map[int]time.Duration
	rate    int // bytes a second; 0 is no limit
	verdict func(*plugins.Envelope) error
	got     []arrival
	opens   int
}

type arrival struct {
	plugins.Envelope
	endpoint int
	at       time.Time
}

func (*farSide) Validate() error { return nil }

func (f *farSide) Traits() plugins.Traits {
	return plugins.Traits{Endpoints: f.endpoints, Pulled: f.pulled}
}

func (f *farSide) change(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *farSide) arrivals() []arrival {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.got)
}

// bodies returns the first word of each body that has arrived.
func (f *farSide) bodies() (list []string) {
	for _, a := range f.arrivals() {
		word, _, _ := strings.Cut(string(a.Body), " ")
		list = append(list, word)
	}
	return list
}

func (f *farSide) Open(_ context.Context, env plugins.Env) (plugins.Sink, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.opens++; f.down[env.Endpoint] {
		return nil, errors.New("connection refused")
	}
	return &connection{farSide: f, endpoint: env.Endpoint, busy: time.Now()}, nil
}

type connection struct {
	*farSide
	endpoint int
	busy     time.Time     // until when the link is
	stuck    []string      // the streams that have gone unanswered
	previous chan struct{} // closed when the batch before has been answered
}

func (c *connection) Close() error { return nil }

func (c *connection) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.down[c.endpoint] {
		return errors.New("connection reset")
	}
	if c.silent {
		return nil
	}
	due := make([]time.Time, len(batch))
	for i := range batch {
		if c.busy = c.busy.Add(max(0, time.Since(c.busy))); c.rate > 0 {
			c.busy = c.busy.Add(time.Duration(delivery.WireSize(&batch[i])) * time.Second / time.Duration(c.rate))
		}
		due[i] = c.busy.Add(c.delay[c.endpoint])
	}
	previous, done := c.previous, make(chan struct{})
	c.previous = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		for i := range batch {
			if !plugins.Sleep(ctx, time.Until(due[i])) {
				return
			}
			if err := c.receive(batch[i]); !errors.Is(err, errSilence) {
				answer(i, err)
			}
		}
	}()
	return nil
}

// errSilence is the verdict on a bulletin that is neither taken nor answered.
var errSilence = errors.New("silence")

func (c *connection) receive(e plugins.Envelope) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stream := e.Get(plugins.IIIII) + e.Kind
	switch {
	case c.orderly && e.Withdrawn():
		return plugins.ErrWithdrawn
	case c.orderly && slices.Contains(c.stuck, stream):
		return errSilence
	case c.verdict != nil:
		err = c.verdict(&e)
	}
	if errors.Is(err, errSilence) {
		c.stuck = append(c.stuck, stream)
	}
	if err == nil {
		e.Headers = slices.Clone(e.Headers)
		c.got = append(c.got, arrival{e, c.endpoint, time.Now()})
	}
	return err
}

// station is a running gateway whose time is synctest's.
type station struct {
	*Gateway
	t    *testing.T
	log  logLines
	stop func()
	next int
}

type logLines struct {
	mu    sync.Mutex
	lines []string
}

func (l *logLines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(p))
	return len(p), nil
}

func sinkTo(far *farSide, change ...func(*config.Sink)) config.Sink {
	sink := config.DefaultSink()
	sink.Plugin = far
	for _, do := range change {
		do(&sink)
	}
	return sink
}

func settings(dir string, sinks map[string]config.Sink) *config.Config {
	cfg := config.Default()
	cfg.Station, cfg.Spool.Dir, cfg.Sinks = plugins.Station{ID: "57494", Province: "BCWH", Level: "N"}, plugins.Path(dir), sinks
	return cfg
}

// simulate runs a test in a bubble whose clock is set to a likely date.
func simulate(t *testing.T, test func(t *testing.T, dir string)) {
	t.Parallel()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)))
		test(t, dir)
	})
}

func run(t *testing.T, cfg *config.Config) *station {
	t.Helper()
	s := &station{t: t}
	var err error
	s.Gateway, err = Open(cfg, slog.New(slog.NewTextHandler(&s.log, nil)))
	must(t, err)
	running := supervise.Start(s.Run)
	s.stop = sync.OnceFunc(func() {
		if !supervise.StopAll(10*time.Second, running) {
			t.Error("it did not stop within 10 s")
		}
		must(t, s.Close())
	})
	t.Cleanup(s.stop)
	synctest.Wait()
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// submit hands in n bulletins, and returns the words that their bodies start with.
func (s *station) submit(kind string, n, size int) (words []string) {
	s.t.Helper()
	bulletins := make([]plugins.Bulletin, n)
	for i := range bulletins {
		s.next++
		words = append(words, fmt.Sprintf("%s#%d", kind, s.next))
		bulletins[i] = plugins.Bulletin{Kind: kind, Observed: time.Unix(1.7e9+int64(s.next)*60, 0), Body: []byte(words[i] + strings.Repeat(" ", size-len(words[i])))}
	}
	_, err := s.writer.Submit(bulletins)
	must(s.t, err)
	return words
}

func (s *station) alarmed(id string) bool {
	return slices.ContainsFunc(s.health.Status().Alarms, func(a health.Alarm) bool { return a.ID == id })
}

func (s *station) list(sel stored.Selection) (list []stored.Bulletin) {
	s.t.Helper()
	must(s.t, s.store.List(s.t.Context(), sel, func(one stored.Bulletin) error {
		list = append(list, one)
		return nil
	}))
	return list
}

func (s *station) reload(cfg *config.Config) config.Changes {
	s.t.Helper()
	changes, err := s.Reload(func() (*config.Config, error) { return cfg, nil })
	must(s.t, err)
	return changes
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func expect(t *testing.T, far *farSide, want ...[]string) {
	t.Helper()
	if got, want := far.bodies(), slices.Concat(want...); !slices.Equal(got, want) {
		t.Fatalf("got %d: %.200s\nwant %d: %.200s", len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}
