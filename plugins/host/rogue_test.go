package host

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

var rogue string // the built ../external/testdata/rogue

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "rogue")
	if err != nil {
		panic(err)
	}
	rogue = filepath.Join(dir, "rogue")
	if out, err := exec.Command("go", "build", "-o", rogue, "../external/testdata/rogue").CombinedOutput(); err != nil {
		panic(fmt.Sprint(err, string(out)))
	}
	defer os.RemoveAll(dir)
	m.Run()
}

// A stage is a rogue plugin's folder, and what the gateway saw of it.
type stage struct {
	*testing.T
	program Program
	env     plugins.Env
	monitor *plugintest.Monitor

	mu  sync.Mutex
	log bytes.Buffer
}

func newStage(t *testing.T, mode string) *stage {
	s := &stage{T: t, program: Program{Command: []string{rogue, mode}, Settings: map[string]any{}, Leeway: 2 * time.Second, quota: newQuota()}}
	s.program.SetBase(t.TempDir())
	s.env, s.monitor = plugintest.NewEnv()
	s.env.Log = slog.New(slog.NewTextHandler(s, nil))
	return s
}

func (s *stage) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(p)
}

func (s *stage) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func (s *stage) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *stage) wantError(err error, words string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		s.Fatalf("got the error %v, want one with %q", err, words)
	}
}

func (s *stage) path(name string) string { return filepath.Join(s.program.base, name) }

func (s *stage) read(name string) string {
	text, _ := os.ReadFile(s.path(name))
	return string(text)
}

func (s *stage) write(name, text string) {
	s.Helper()
	s.must(os.WriteFile(s.path(name), []byte(text), 0o600))
}

func (s *stage) eventually(what string, done func() bool) {
	s.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			s.Fatalf("waited in vain for %s", what)
		}
	}
}

func (s *stage) failure() error {
	s.Helper()
	s.eventually("the plugin to fail", func() bool { return s.monitor.Err() != nil })
	return s.monitor.Err()
}

func (s *stage) tryOpen() (plugins.Sink, error) {
	sink, err := (&SinkConfig{Program: s.program}).Open(s.Context(), s.env)
	if err == nil {
		s.Cleanup(func() { sink.Close() })
	}
	return sink, err
}

func (s *stage) open() plugins.Sink {
	s.Helper()
	sink, err := s.tryOpen()
	s.must(err)
	return sink
}

// deliver sends bulletins with these bodies, and returns their answers.
func (s *stage) deliver(sink plugins.Sink, bodies ...string) []error {
	s.Helper()
	var batch []plugins.Envelope
	for _, body := range bodies {
		batch = append(batch, plugintest.Envelope(plugins.Other, []byte(body)))
		batch[len(batch)-1].TTL = 90 * time.Second
	}
	answers, err := plugintest.Deliver(s.Context(), sink, batch)
	s.must(err)
	return answers
}

func (s *stage) stored() (stored []plugins.Envelope, err error) {
	for line := range strings.Lines(s.read("out")) {
		var e plugins.Envelope
		if json.Unmarshal([]byte(line), &e) == nil {
			stored = append(stored, e)
		}
	}
	return stored, nil
}

// pids returns the plugin's processes and their children, past and present.
func (s *stage) pids() (pids []int) {
	for field := range strings.FieldsSeq(s.read("pids")) {
		pid, err := strconv.Atoi(field)
		s.must(err)
		pids = append(pids, pid)
	}
	return pids
}

func (s *stage) wantAllDead() {
	s.Helper()
	for _, pid := range s.pids() {
		s.eventually(fmt.Sprint("the death of process ", pid), func() bool {
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return err != nil || bytes.Contains(stat, []byte(") Z "))
		})
	}
}
