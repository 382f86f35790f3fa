package commands

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/config"
	"stationgate/plugins"
	"stationgate/plugins/serial"
)

// station is a Host whose store outlasts its executors, with one device that notes what it is sent.
// It runs in a synctest bubble.
type station struct {
	t   *testing.T
	x   *Executor
	cfg *config.Config
	end func()

	mu      sync.Mutex
	store   map[string][]byte
	results []Result
	written []string
	commits int // how many more succeed; below 0 is all
	down    bool
	mute    bool
	born    time.Time

	gives               map[string][]string // the stations whose observations each input has given
	missing, backfilled int
}

type dialect struct {
	plugins.InputConfig
	name string
}

func (d dialect) InputTraits() plugins.InputTraits {
	return (&serial.Config{Dialect: d.name}).InputTraits()
}

func reads(line, name string) bool {
	return onlyReads(line, dialect{name: name}.InputTraits().Commands)
}

func inBubble(t *testing.T, test func(s *station)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &station{t: t, cfg: config.Default(), store: map[string][]byte{}, commits: -1, born: time.Now()}
		s.cfg.Station = plugins.Station{ID: "57494", Also: []string{"57495"}}
		s.cfg.Inputs["aws"] = config.Input{Allow: []string{"datetime"}, Plugin: dialect{name: "plain"}}
		s.cfg.Inputs["folder"] = config.Input{}
		s.cfg.Inputs["unmounted"] = config.Input{}
		s.cfg.Inputs["ear"] = config.Input{Plugin: dialect{}}
		s.start()
		defer func() { s.end() }()
		test(s)
	})
}

func (s *station) start() {
	x, err := Open(s, slog.New(slog.DiscardHandler))
	if err != nil {
		s.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = x.Run(ctx) })
	s.x, s.end = x, func() { cancel(); running.Wait() }
	synctest.Wait()
}

// set changes the station while its executor may be looking.
func (s *station) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *station) Config() *config.Config      { return s.cfg }
func (s *station) StatusJSON() ([]byte, error) { return []byte(`{"healthy":true}`), nil }

func (s *station) Age() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.born)
}

func (s *station) Scan(prefix string, visit func(string, []byte) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, value := range s.store {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

func (s *station) Commit(changes map[string][]byte, result *Result) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.commits == 0 {
		return errors.New("no disk")
	}
	s.commits--
	maps.Copy(s.store, changes)
	for key, value := range changes {
		if value == nil {
			delete(s.store, key)
		}
	}
	if result != nil {
		s.results = append(s.results, *result)
	}
	return nil
}

func (s *station) Commander(input string) (plugins.Commander, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case input == "folder":
		return nil, plugins.ErrUnsupported
	case s.down, input == "unmounted":
		return nil, errors.New("input is down")
	}
	return s, nil
}

func (s *station) Command(ctx context.Context, line string) ([]byte, error) {
	var mute bool
	s.set(func() { s.written, mute = append(s.written, line), s.mute })
	if mute {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return []byte("<T>"), nil
}

func (s *station) StationsOf(input string) []string { return s.gives[input] }

func (s *station) Resend(_ context.Context, r Range, sink string) (found, queued int, err error) {
	s.set(func() {
		s.written = append(s.written, fmt.Sprintf("%s|%s|%v|%s", r.From.Format(time.DateTime), r.To.Format(time.DateTime), r.Kinds, sink))
	})
	return 9, 7, nil
}

func (s *station) Backfill(r Range, input string) (int, error) {
	_, _, err := s.Resend(s.t.Context(), r, input)
	return s.missing, err
}

func (s *station) Slots(Range, string) (live, backfilled int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return 50, s.backfilled
}

func ago(d time.Duration) string { return time.Now().Add(-d).UTC().Format(plugins.TimeLayout) }

// command makes a fresh one. Pairs of a name and a value replace its headers.
func command(id, line string, headers ...string) plugins.Command {
	c := plugins.Command{Body: []byte(line), Headers: map[string]string{"UUID": id, "SendTime": ago(0)}}
	for pair := range slices.Chunk(headers, 2) {
		c.Headers[pair[0]] = pair[1]
	}
	return c
}

func (s *station) take(c plugins.Command) {
	s.t.Helper()
	if err := s.x.Take("province", c); err != nil {
		s.t.Fatal(err)
	}
	synctest.Wait()
}

// want checks the states of all results so far, and all that was written.
func (s *station) want(states string, written ...string) {
	s.t.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	var got, bodies []string
	for _, r := range s.results {
		got, bodies = append(got, r.State), append(bodies, string(r.Body))
	}
	if strings.Join(got, " ") != states || !slices.Equal(s.written, written) {
		s.t.Fatalf("got %v %q and wrote %q; want [%s] and %q", got, bodies, s.written, states, written)
	}
}
