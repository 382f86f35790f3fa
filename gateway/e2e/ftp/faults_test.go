//go:build servers

package ftp

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/admin"
	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

const quick = "retry = \"200ms\"\ntimeout = \"3s\"\n"

// A station is a daemon whose bulletins a ledger expects.
type station struct {
	*rig.Daemon
	t      *testing.T
	ledger *rig.Ledger
	sent   int
}

func newStation(t *testing.T, config string, servers ...*rig.FileServer) *station {
	s := &station{Daemon: rig.NewDaemon(t, config), t: t, ledger: &rig.Ledger{}}
	for _, server := range servers {
		server.Track(s.ledger)
	}
	return s
}

// submit hands in n bulletins of about this size.
func (s *station) submit(kind string, n, size int) {
	s.t.Helper()
	var batch []plugins.Bulletin
	for range n {
		s.sent++
		line := fmt.Appendf(nil, "%09d\n", s.sent)
		body := bytes.Repeat(line, size/len(line))
		batch = append(batch, plugins.Bulletin{Kind: kind, Body: body, Observed: rig.FirstFrame.Add(time.Duration(s.sent) * time.Minute)})
		s.ledger.Expect(kind, body)
	}
	client, err := admin.Dial(s.t.Context(), s.Socket)
	rig.Must(s.t, err)
	defer client.Close()
	_, err = client.Submit(s.t.Context(), batch)
	rig.Must(s.t, err)
}

// settle waits until each bulletin has appeared whole, once and in order, and nothing else is left on the server.
func (s *station) settle(server *rig.FileServer) {
	s.t.Helper()
	s.ledger.Settle(s.t)
	s.WaitStatus("the alarms to end", func(st rig.Status) bool { return st.Drained() && !st.Alarmed("sink ") })
	if files := contents(server.Dir); len(files) != s.sent {
		s.t.Errorf("%d files for %d bulletins, of them %d temporary", len(files), s.sent, len(parts(server)))
	}
}

// parts returns the sizes of the temporary files.
func parts(server *rig.FileServer) (sizes []int) {
	for name, body := range contents(server.Dir) {
		if strings.HasSuffix(name, ".part") {
			sizes = append(sizes, len(body))
		}
	}
	return sizes
}

func TestKillInMidFileLeavesNoHalfFile(t *testing.T) {
	onEach(t, rig.FileServerOptions{}, func(t *testing.T, server *rig.FileServer) {
		const size = 1 << 20
		s := newStation(t, server.Sink("centre", "")+quick, server)
		s.Start()
		for _, kill := range []func(){func() { server.Kill(); server.Start() }, func() { s.Kill(); s.Start() }} {
			server.Set(rig.Conditions{Rate: size / 4})
			s.submit(plugins.Other, 1, size)
			s.submit(plugins.Other, 5, 500)
			rig.Eventually(t, "half a file", func() bool {
				sizes := parts(server)
				return len(sizes) > 0 && sizes[0] > 500 && sizes[0] < size/2
			})
			kill()
			server.Set(rig.Conditions{})
			s.settle(server)
		}
	}, "ftp", "ftps", "sftp")
}

func TestSilentDataConnectionIsGivenUp(t *testing.T) {
	onEach(t, rig.FileServerOptions{}, func(t *testing.T, server *rig.FileServer) {
		s := newStation(t, server.Sink("centre", "")+quick, server)
		s.Start()
		s.submit(plugins.Other, 20, 500)
		s.settle(server)
		for _, link := range server.Data {
			link.Set(rig.Conditions{Stall: rig.Up, StallAfter: 100})
		}
		s.submit(plugins.Other, 2, 500)
		s.WaitStatus("an alarm", func(st rig.Status) bool { return st.Alarmed("no answer") })
		server.Set(rig.Conditions{})
		s.settle(server)
	}, "ftp", "ftps")
}

func TestSinkFailsOverAndCanBeAFallback(t *testing.T) {
	onEach(t, rig.FileServerOptions{}, func(t *testing.T, server *rig.FileServer) {
		first := rig.StartFileServer(t, rig.FileServerOptions{Scheme: server.Scheme})
		first.Kill()
		config := strings.Replace(server.Sink("centre", ""), "urls = [", fmt.Sprintf("urls = [%q, ", first.URL("")), 1)
		s := newStation(t, config+quick+"fallback_for = 'main'\nafter = '200ms'\ncounts_as_delivery = true\n[sink.main]\ntype = 'pull'\n", server)
		s.Start()
		s.submit(plugins.Other, 10, 500)
		s.ledger.Settle(t)
	})
}
