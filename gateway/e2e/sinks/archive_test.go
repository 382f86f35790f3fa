package sinks

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func (s *station) glob(pattern string) []string {
	paths, err := filepath.Glob(s.Path(pattern))
	rig.Must(s.t, err)
	return paths
}

func TestArchiveHasEachBulletinOnceThoughTheGatewayIsKilled(t *testing.T) {
	t.Parallel()
	const stations, rounds, each = 40, 5, 4
	s := startStation(t, `
[envelope]
time_layout = "dd.MM.yyyy HH:mm:ss"
[sink.files]
type = "file"
dir = "files/{CCCC}/{IIIII}/{yyyy}/{MM}"
[sink.lines]
type = "file"
dir = "lines/{IIIII}/{yyyy}/{MM}"
format = "jsonl"
roll = "8KiB"
`)
	for round := range rounds {
		var all [][]byte
		for i := range stations {
			all = append(all, frames(fmt.Sprint("A", 1000+i), plugins.SurfaceMinute, round*each, each)...)
		}
		before := len(s.glob("files/*/*/*/*/*"))
		s.feed(all...)
		rig.Eventually(t, "a file", func() bool { return len(s.glob("files/*/*/*/*/*")) > before })
		s.crash()
	}
	s.drain()
	month := rig.FirstFrame.UTC().Format("2006/01")
	lines := 0
	for _, path := range s.glob("lines/A*/" + month + "/*.jsonl") {
		text, err := os.ReadFile(path)
		rig.Must(t, err)
		lines += bytes.Count(text, []byte("\n"))
	}
	if files := len(s.glob("files/BCWH/A*/" + month + "/*")); files != stations*rounds*each || lines != files {
		t.Errorf("%d files and %d lines, want %d of each", files, lines, stations*rounds*each)
	}
	if left := s.glob("files/*.part"); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestResultsStayOutOfAnArchiveUnlessAskedFor(t *testing.T) {
	t.Parallel()
	const archive = "[sink.archive]\ntype = 'file'\ndir = 'archive/{kind}'\nmatch = ['station:*']\n[sink.plain]\ntype = 'file'\ndir = 'plain'\n"
	s := startStation(t, archive+"[sink.control]\ntype = 'file'\ndir = 'control/{kind}'\ncommands = true\n")
	submitResult := func() {
		e := plugintest.Envelope(plugins.Result, []byte("another station's"))
		e.Set(plugins.Sender, "58342")
		line, err := json.Marshal(e)
		rig.Must(t, err)
		s.MustRun("submit", s.WriteFile("result.jsonl", append(line, '\n')))
	}
	submitResult()
	s.WriteFile("control/commands/ask", []byte("@status\n"))
	rig.Eventually(t, "the result of the gateway's own command", func() bool { return len(s.glob("plain/Z_*")) > 0 })
	s.drain()
	if held := s.MustRun("list", "--held"); len(s.glob("control/result/*")) != 1 || len(s.glob("plain/Z_*")) != 1 || len(s.glob("archive/*")) > 0 || strings.Contains(held, "result") {
		t.Fatalf("files: %q %q; held: %s", s.glob("plain/*"), s.glob("archive/*"), held)
	}

	s.WriteConfig(feedInput("feed") + archive + "[sink.asked]\ntype = 'file'\ndir = 'asked/{kind}'\nmatch = ['*']\n")
	s.MustRun("reload")
	submitResult()
	rig.Eventually(t, "the result that was asked for", func() bool { return len(s.glob("asked/result/Z_*")) == 1 })
}

func TestArchiveInsideAWatchedFolderIsNotRead(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, feedInput("feed")+"[sink.archive]\ntype = 'file'\ndir = 'feed/{IIIII}'\n")
	d.Mkdir("feed")
	if r := d.Run("check"); r.Code == 0 || !strings.Contains(r.Stdout+r.Stderr, "would be sent again") {
		t.Errorf("check said %+v", r)
	}
}
