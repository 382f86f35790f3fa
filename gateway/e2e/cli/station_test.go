package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"stationgate/gateway/e2e/rig"
)

func TestMain(m *testing.M) { rig.MainWide(m) }

const (
	// What is sent to archive is delivered at once, and what is sent to reader stays owed.
	archive = "\n[sink.archive]\ntype = 'file'\ndir = 'out'\nformat = 'jsonl'\n"
	reader  = "\n[sink.reader]\ntype = 'pull'\n"
)

func deadBroker() string {
	return fmt.Sprintf("\n[sink.province]\ntype = 'amqp'\nurls = ['amqp://%s/']\nusername = 'u'\npassword = 'hunter2'\n", rig.Loopback(rig.FreePort()))
}

func started(t *testing.T, config string) *rig.Daemon {
	t.Helper()
	return rig.NewDaemon(t, config).Start().WaitUp()
}

// capture writes a file of n minute frames, from the first'th on.
func capture(d *rig.Daemon, first, n int) string {
	var frames []byte
	for i := range n {
		frames = append(append(frames, rig.Frame(rig.Station, first+i)...), "\r\n"...)
	}
	return d.WriteFile(fmt.Sprintf("capture-%d.txt", first), frames)
}

func submitFrames(d *rig.Daemon, first, n int) {
	d.MustRun("submit", "--format", "cma", capture(d, first, n))
}

// submitBroken hands in a frame that must be held.
func submitBroken(t *testing.T, d *rig.Daemon) {
	t.Helper()
	frame := bytes.Replace(rig.Frame(rig.Station, 5000), []byte("AAA"), []byte("AAB"), 1)
	expect(t, d.Run("submit", "--format", "cma", d.WriteFile("broken.txt", frame)), 1, "1 held")
}

// expect checks a command's exit status, and that it printed each of the phrases.
func expect(t *testing.T, r rig.Result, code int, phrases ...string) {
	t.Helper()
	if r.Code != code {
		t.Errorf("exit status %d, want %d:\n%s%s", r.Code, code, r.Stdout, r.Stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.Stdout+r.Stderr, phrase) {
			t.Errorf("%q is missing from:\n%s%s", phrase, r.Stdout, r.Stderr)
		}
	}
}

// column returns one member of each JSON line.
func column(t *testing.T, lines, name string) (values []string) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var members map[string]any
		rig.Must(t, json.Unmarshal([]byte(line), &members))
		values = append(values, fmt.Sprint(members[name]))
	}
	return values
}

// archived returns what the archive sink has, once it is owed nothing.
func archived(t *testing.T, d *rig.Daemon) string {
	t.Helper()
	d.WaitStatus("the archive to catch up", func(s rig.Status) bool { return s.Sink("archive").Backlog == 0 })
	text, err := os.ReadFile(d.Path("out/archive.jsonl"))
	rig.Must(t, err)
	return string(text)
}

// A session is a command on a terminal.
type session struct {
	t        *testing.T
	cmd      *exec.Cmd
	terminal *os.File
	closed   chan struct{}

	mu     sync.Mutex
	screen []byte
}

func onTerminal(t *testing.T, d *rig.Daemon, args ...string) *session {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	s := &session{t: t, cmd: d.Command(ctx, args...), closed: make(chan struct{})}
	var err error
	s.terminal, err = pty.Start(s.cmd)
	rig.Must(t, err)
	go func() {
		_, _ = io.Copy(s, s.terminal) // it ends in an error, when the command does
		s.terminal.Close()
		close(s.closed)
	}()
	return s
}

func (s *session) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.screen = append(s.screen, p...)
	return len(p), nil
}

func (s *session) text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.screen)
}

func (s *session) await(phrase string) {
	s.t.Helper()
	rig.Eventually(s.t, phrase, func() bool { return strings.Contains(s.text(), phrase) })
}

func (s *session) answer(question, reply string) {
	s.t.Helper()
	s.await(question)
	_, err := s.terminal.WriteString(reply + "\n")
	rig.Must(s.t, err)
}

func (s *session) finish() rig.Result {
	<-s.closed
	_ = s.cmd.Wait() // the result has the status
	return rig.Result{Stdout: s.text(), Code: s.cmd.ProcessState.ExitCode()}
}

// fetch returns a response's status as the Code, or 0 if there is none.
func fetch(t *testing.T, client *http.Client, method, url, host string) rig.Result {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	rig.Must(t, err)
	request.Host = host
	response, err := client.Do(request)
	if err != nil {
		return rig.Result{Stderr: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	return rig.Result{Stdout: string(body), Code: response.StatusCode}
}
