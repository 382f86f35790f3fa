package commission

import (
	"context"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestMain(m *testing.M) { rig.MainWide(m) }

const archive = "\n[sink.archive]\ntype = 'file'\ndir = 'out'\nformat = 'jsonl'\n"

func expect(t *testing.T, r rig.Result, code int, phrases ...string) {
	t.Helper()
	if r.Code != code {
		t.Errorf("exit status %d, not %d:\n%s%s", r.Code, code, r.Stdout, r.Stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.Stdout+r.Stderr, phrase) {
			t.Errorf("%q is not in:\n%s%s", phrase, r.Stdout, r.Stderr)
		}
	}
}

// A screen is what a running command has printed.
type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *screen) await(t *testing.T, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		rig.Eventually(t, phrase, func() bool { return strings.Contains(s.String(), phrase) })
	}
}

func newScreen(t *testing.T) *screen {
	s := new(screen)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the screen:\n%.8000s", s)
		}
	})
	return s
}

// command prepares a command that is killed when the test ends, or has taken too long.
func command(t *testing.T, d *rig.Daemon, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*rig.Patience)
	t.Cleanup(cancel)
	return d.Command(ctx, args...)
}
