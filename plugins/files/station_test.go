package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

// station is a watched folder, with an intake that outlasts restarts.
type station struct {
	*testing.T
	*Config
	intake  plugintest.Intake
	monitor *plugintest.Monitor
	stop    func()
	polled  bool // as on a share, no change is notified
}

const never = plugins.Duration(time.Hour)

func newStation(t *testing.T, format string) *station {
	t.Helper()
	t.Parallel()
	s := &station{T: t, Config: NewConfig(), stop: func() {}}
	s.Dir, s.Format, s.Timezone = plugins.Path(filepath.Join(t.TempDir(), "数据")), format, "UTC"
	s.Quiet, s.Patience, s.Rescan = plugins.Duration(300*time.Millisecond), never, plugins.Duration(20*time.Millisecond)
	s.must(os.Mkdir(string(s.Dir), 0o700))
	t.Cleanup(func() { s.stop() })
	return s
}

func (s *station) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *station) start() {
	s.Helper()
	s.stop()
	env, monitor := plugintest.NewEnv()
	config := *s.Config
	s.must(config.Validate())
	in := &input{config: &config, env: env, newWatcher: fsnotify.NewWatcher}
	if s.polled {
		in.newWatcher = func() (*fsnotify.Watcher, error) { return nil, errors.ErrUnsupported }
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- in.Run(ctx, &s.intake) }()
	s.monitor, s.stop = monitor, func() {
		cancel()
		s.stop = func() {}
		s.must(<-done)
	}
}

func (s *station) open(rel string, flag int, text string) {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.full(rel)), 0o700))
	f, err := os.OpenFile(s.full(rel), os.O_WRONLY|os.O_CREATE|flag, 0o600)
	s.must(err)
	_, err = f.WriteString(text)
	s.must(err)
	s.must(f.Close())
}

func (s *station) write(rel, text string)     { s.open(rel, os.O_TRUNC, text) }
func (s *station) add(rel, text string)       { s.open(rel, os.O_APPEND, text) }
func (s *station) overwrite(rel, text string) { s.open(rel, 0, text) }
func (s *station) rename(from, to string)     { s.must(os.Rename(s.full(from), s.full(to))) }

func (s *station) age(rel string, by time.Duration) {
	s.must(os.Chtimes(s.full(rel), time.Time{}, time.Now().Add(-by)))
}

func (s *station) exists(rel string) bool {
	_, err := os.Lstat(s.full(rel))
	return err == nil
}

func (s *station) eventually(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("waited in vain for %s; accepted %.2000q; alarms %q", what, s.bodies(), s.monitor.Alarms())
		}
	}
}

func (s *station) bodies() (bodies []string) {
	for _, b := range s.intake.Bulletins() {
		bodies = append(bodies, strings.TrimSuffix(string(b.Body), ending))
	}
	return bodies
}

// ending closes a text report; bodies leaves it out.
const ending = "=\r\nNNNN\r\n"

// expect waits for these bodies, and then long enough for one that should not come.
func (s *station) expect(want ...string) {
	s.Helper()
	s.eventually("bulletins", func() bool { return len(s.bodies()) >= len(want) })
	time.Sleep(2 * settle)
	if got := s.bodies(); !slices.Equal(got, want) {
		s.Fatalf("accepted %q, want %q", got, want)
	}
}

func (s *station) alarmed(id, text string) {
	s.Helper()
	s.eventually("the alarm "+id, func() bool { return strings.Contains(s.monitor.Alarms()[id], text) })
}

func (s *station) calm() {
	s.Helper()
	s.eventually("the alarms to clear", func() bool { return len(s.monitor.Alarms()) == 0 })
}

func (s *station) positions(prefix string) (n int) {
	s.must(s.intake.Positions(prefix, func(plugins.Position) error { n++; return nil }))
	return n
}
