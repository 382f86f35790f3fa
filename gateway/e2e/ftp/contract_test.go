//go:build servers

package ftp

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
	"stationgate/sinks/ftp"
	"stationgate/sinks/sftp"
)

func TestMain(m *testing.M) { rig.MainWide(m) }

// onEach runs a test against a server of each scheme.
func onEach(t *testing.T, o rig.FileServerOptions, test func(*testing.T, *rig.FileServer), schemes ...string) {
	if t.Parallel(); schemes == nil {
		schemes = []string{"ftp", "sftp"}
	}
	for _, scheme := range schemes {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			o := o
			o.Scheme = scheme
			test(t, rig.StartFileServer(t, o))
		})
	}
}

func configFor(s *rig.FileServer, folder string) plugins.SinkConfig {
	urls := []plugins.Secret{plugins.Secret(s.URL(folder))}
	if s.Scheme == "sftp" {
		c := sftp.NewConfig()
		c.URLs, c.Username, c.KeyFile, c.HostKeys = urls, s.User, plugins.File(s.KeyFile), s.HostKeys[:1]
		return c
	}
	c := ftp.NewConfig()
	if c.URLs, c.Username, c.Password = urls, s.User, plugins.Secret(s.Password); s.Certs != nil {
		c.CAFile, c.ServerName = plugins.File(s.Certs.CA), "localhost"
	}
	return c
}

func open(t *testing.T, c plugins.SinkConfig) plugins.Sink {
	t.Helper()
	rig.Must(t, c.Validate())
	env, _ := plugintest.NewEnv()
	sink, err := c.Open(t.Context(), env)
	rig.Must(t, err)
	t.Cleanup(func() { sink.Close() })
	return sink
}

func confirm(t *testing.T, sink plugins.Sink, batch ...plugins.Envelope) {
	t.Helper()
	answers, err := plugintest.Deliver(t.Context(), sink, batch)
	rig.Must(t, errors.Join(append(answers, err)...))
}

func named(name, body string) plugins.Envelope {
	e := plugintest.Envelope(plugins.Other, []byte(body))
	e.Set(plugins.Filename, name)
	return e
}

// contents maps the path of each plain file below dir, hidden ones too, to what it holds.
func contents(dir string) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error { // Files come and go.
		if err == nil && entry.Type().IsRegular() {
			if body, err := os.ReadFile(filepath.Join(dir, path)); err == nil {
				files[path] = string(body)
			}
		}
		return nil
	})
	return files
}

func keepsTheContract(t *testing.T, s *rig.FileServer) {
	var mu sync.Mutex
	var names []string
	s.Watch(func(name string) {
		mu.Lock()
		defer mu.Unlock()
		names = append(names, name)
	})
	plugintest.SinkSuite{
		Config: configFor(s, ""), Patience: rig.Patience,
		ReadBack: func(context.Context) (all []plugins.Envelope, _ error) {
			mu.Lock()
			defer mu.Unlock()
			for _, name := range names {
				body, _ := os.ReadFile(filepath.Join(s.Dir, name)) // One that is missing is reported as that.
				all = append(all, plugins.Envelope{Body: body})
			}
			return all, nil
		},
		Stall: func() func() {
			s.Set(rig.Conditions{Stall: rig.Both})
			return func() { s.Set(rig.Conditions{}) }
		},
	}.Test(t)
}

func TestSinksKeepTheContract(t *testing.T) {
	onEach(t, rig.FileServerOptions{}, keepsTheContract, "ftp", "ftps", "sftp")
}

func TestSinksKeepTheContractWithoutRename(t *testing.T) {
	onEach(t, rig.FileServerOptions{NoRename: true}, keepsTheContract)
}

func TestFTPKeepsTheContractWhereLoginsAreLimited(t *testing.T) {
	onEach(t, rig.FileServerOptions{Config: "max_per_ip=3\n"}, func(t *testing.T, s *rig.FileServer) {
		confirm(t, open(t, configFor(s, "")), plugintest.Envelopes(100)...)
		if n, logins := len(contents(s.Dir)), s.Link.Connections(); n != 100 || logins != 8 {
			t.Errorf("%d files, after %d tries to log in", n, logins)
		}
	}, "ftp")
}

func TestNothingIsOverwrittenAndARepeatAddsNothing(t *testing.T) {
	for name, noRename := range map[string]bool{"with rename": false, "without": true} {
		t.Run(name, func(t *testing.T) {
			onEach(t, rig.FileServerOptions{NoRename: noRename}, func(t *testing.T, s *rig.FileServer) {
				rig.Must(t, os.WriteFile(s.Dir+"/theirs.txt", []byte("theirs"), 0o600))
				batch := []plugins.Envelope{named("first.txt", "first"), named("theirs.txt", "ours!!"), named("../a b\r\nDELE theirs.txt", "odd")}
				for i := range 12 {
					batch = append(batch, named("shared.txt", fmt.Sprint("row ", i%6)))
				}
				confirm(t, open(t, configFor(s, "")), batch...)
				confirm(t, open(t, configFor(s, "")), batch...)
				files := contents(s.Dir)
				want := []string{"first", "odd", "ours!!", "row 0", "row 1", "row 2", "row 3", "row 4", "row 5", "theirs"}
				if !slices.Equal(slices.Sorted(maps.Values(files)), want) || files["theirs.txt"] != "theirs" || files["shared.txt"] != "row 0" {
					t.Errorf("the folder holds %q", files)
				}
			})
		})
	}
}

func TestWithoutRenameAHalfFileIsCompletedAndAShortBulletinIsNot(t *testing.T) {
	onEach(t, rig.FileServerOptions{NoRename: true}, func(t *testing.T, s *rig.FileServer) {
		whole := strings.Repeat("whole ", 500)
		rig.Must(t, errors.Join(os.WriteFile(s.Dir+"/a", []byte(whole[:1400]), 0o600), os.WriteFile(s.Dir+"/b", nil, 0o600)))
		confirm(t, open(t, configFor(s, "")), named("a", whole), named("b", "whole too"), named("c", "1.5"), named("c", "1.55"))
		if files := contents(s.Dir); len(files) != 4 || files["a"] != whole || files["b"] != "whole too" || files["c"] != "1.5" {
			t.Errorf("the folder holds %q", files)
		}
	})
}

func TestTemplateMakesItsFoldersAndABadOneHoldsUpOnlyItsStream(t *testing.T) {
	onEach(t, rig.FileServerOptions{}, func(t *testing.T, s *rig.FileServer) {
		rig.Must(t, errors.Join(os.Mkdir(s.Dir+"/in box", 0o700), os.WriteFile(s.Dir+"/in box/A2", nil, 0o600)))
		var batch []plugins.Envelope
		for _, station := range []string{"A1", "A2", "../..", "A1"} {
			e := named(fmt.Sprint(len(batch)), "body")
			e.Set(plugins.IIIII, station)
			batch = append(batch, e)
		}
		answers, err := plugintest.Deliver(t.Context(), open(t, configFor(s, "in%20box/{IIIII}/{yyyy}")), batch)
		rig.Must(t, errors.Join(err, answers[0], answers[2], answers[3]))
		if refusal := plugins.AsRefusal(answers[1]); refusal == nil || refusal.Final || !strings.Contains(refusal.Error(), "A2/2026") {
			t.Errorf("the bad folder gave %v", answers[1])
		}
		want := []string{"in box/A1/2026/0", "in box/A1/2026/3", "in box/A2", "in box/_.._.._/2026/2"}
		if got := slices.Sorted(maps.Keys(contents(s.Dir))); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}

func TestTildeIsNoHomeFolder(t *testing.T) {
	onEach(t, rig.FileServerOptions{Config: "tilde_user_enable=YES\n"}, func(t *testing.T, s *rig.FileServer) {
		e := named("b", "in a folder")
		e.Set(plugins.Sender, "~no-such-user")
		confirm(t, open(t, configFor(s, "{Sender}")), e)
		for range 2 {
			confirm(t, open(t, configFor(s, "")), named("~", "a file"))
		}
		if files := contents(s.Dir); !maps.Equal(files, map[string]string{"~": "a file", "~no-such-user/b": "in a folder"}) {
			t.Errorf("the folder holds %q", files)
		}
	}, "ftp")
}

func TestServerThatHungUpOnAnIdleClientIsNoFault(t *testing.T) {
	onEach(t, rig.FileServerOptions{}, func(t *testing.T, s *rig.FileServer) {
		sink := open(t, configFor(s, ""))
		for range 3 {
			s.Link.Reset()
			confirm(t, sink, plugintest.Envelopes(1)...)
		}
	})
}
