package reload

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestMain(m *testing.M) { rig.MainWide(m) }

// A site is a daemon that reads a serial line.
type site struct {
	*rig.Daemon
	t      *testing.T
	line   *rig.Pty
	ledger rig.Ledger
	frames int
}

func newSite(t *testing.T, config string) *site {
	t.Helper()
	s := &site{Daemon: rig.NewDaemon(t, ""), t: t, line: rig.NewPty(t)}
	s.write(config)
	return s
}

// write replaces all of the config but the serial input.
func (s *site) write(config string) {
	s.WriteConfig(s.line.Input("aws") + "max_drift = \"0\"\n" + config)
}

// reload returns what the command printed.
func (s *site) reload(config string) string {
	s.t.Helper()
	s.write(config)
	r := s.Run("reload")
	if r.Code != 0 {
		s.t.Fatalf("reload: %+v", r)
	}
	return r.Stdout + r.Stderr
}

// next returns a frame that must arrive.
func (s *site) next() []byte {
	s.frames++
	frame := rig.Frame(rig.Station, s.frames)
	s.ledger.Expect("aws", frame)
	return frame
}

// feed returns once n more frames are accepted.
func (s *site) feed(n int) {
	s.t.Helper()
	for range n {
		s.line.WriteLine(s.next())
	}
	s.WaitStatus("the frames", func(status rig.Status) bool { return status.Input("aws").Accepted == int64(s.frames) })
}

// wantOnce waits until every frame has arrived, and none twice.
func (s *site) wantOnce() {
	s.t.Helper()
	s.ledger.Settle(s.t)
	status := s.WaitStatus("the backlog to go", rig.Status.Drained)
	if tally := s.ledger.Tally(); tally.Repeats > 0 || status.Spool.Held > 0 {
		s.t.Errorf("%+v, and %d held", tally, status.Spool.Held)
	}
}

func (s *site) track(name string) {
	rig.TrackLines(s.t, filepath.Join(s.Mkdir(name), name+".jsonl"), &s.ledger)
}

func (s *site) waitForSinks(names ...string) {
	s.t.Helper()
	s.WaitStatus(fmt.Sprint("the sinks to be ", names), func(status rig.Status) bool {
		return slices.EqualFunc(status.Sinks, names, func(p rig.Part, name string) bool { return p.Name == name && p.Up })
	})
}

func fileSink(name string) string {
	return fmt.Sprintf("\n[sink.%s]\ntype = \"file\"\ndir = %[1]q\nformat = \"jsonl\"\n", name)
}

func deadSink(name string) string {
	return rig.AMQPSink(name, "amqp://"+rig.Loopback(rig.FreePort())+"/")
}

func TestOnlyWhatChangedIsRestarted(t *testing.T) {
	t.Parallel()
	kept := rig.RogueSink(t, "kept", "good")
	s := newSite(t, kept+fileSink("changed")+fileSink("gone"))
	rig.TrackLines(t, s.Path("kept.jsonl"), &s.ledger)
	s.Start().WaitUp()
	frame := s.next()
	s.line.Write(frame[:30])
	said := s.reload("\n# a remark\n" + kept + fileSink("changed") + "window = 7\n" + fileSink("new"))
	s.line.WriteLine(frame[30:])
	s.wantOnce()
	for name, touched := range map[string]bool{"sink changed": true, "sink gone": true, "sink new": true, "sink kept": false, "input aws": false} {
		if strings.Contains(said, name) != touched {
			t.Errorf("reload is wrong about %s:\n%s", name, said)
		}
	}
	if starts := len(s.RoguePids()); starts != 1 {
		t.Errorf("the untouched plugin was started %d times", starts)
	}
}

func TestChangedInputIsReopened(t *testing.T) {
	t.Parallel()
	s := newSite(t, fileSink("out"))
	s.track("out")
	s.Start().WaitUp()
	s.feed(2)
	s.line = rig.NewPty(t)
	if said := s.reload(fileSink("out")); !strings.Contains(said, "input aws") {
		t.Error(said)
	}
	s.WaitUp()
	s.feed(2)
	s.wantOnce()
}

func TestBadConfigChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, fileSink("out"))
	s.track("out")
	s.Start().WaitUp()
	for reason, config := range map[string]string{
		"windw":          fileSink("other") + fileSink("out") + "windw = 1\n",
		"stationgate.to": "[sink.other\n",
		"no-such-file":   fileSink("other") + "[sink.mine]\ntype = \"plugin\"\ncommand = [\"true\"]\nsecret_files = { password = \"no-such-file\" }\n",
	} {
		s.write(config)
		if r := s.Run("reload"); r.Code == 0 || !strings.Contains(r.Stderr, reason) {
			t.Errorf("reload should fail over %s: %+v", reason, r)
		}
		s.feed(1)
		s.waitForSinks("out")
		if r := s.Run("status"); !strings.Contains(r.Stdout, reason) {
			t.Errorf("status does not show %s: %+v", reason, r)
		}
	}
	s.reload(fileSink("out"))
	if status := s.Status(); status.Alarmed("config") {
		t.Errorf("the alarm outlasts the mend:\n%s", status.JSON)
	}
	s.wantOnce()
}

func TestSettingThatNeedsARestartSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t, fileSink("out"))
	s.Start().WaitUp()
	if said := s.reload(fileSink("new") + fmt.Sprintf("[admin]\nlisten = %q\n", rig.Loopback(rig.FreePort()))); !strings.Contains(said, "admin.listen") {
		t.Error(said)
	}
	s.waitForSinks("new")
	if status := s.Status(); !status.Alarmed("admin.listen") {
		t.Error(status.JSON)
	}
}

func TestFileIsWatchedOnlyWhereTheSiteSaysSo(t *testing.T) {
	t.Parallel()
	const watch = "\n[reload]\nwatch = true\n"
	unwatched, s := newSite(t, fileSink("a")), newSite(t, fileSink("a"))
	unwatched.Start().WaitUp()
	unwatched.write(fileSink("b"))

	s.Start().WaitUp()
	s.reload(fileSink("a") + watch)
	edit := func(from, to string) []byte {
		text, err := os.ReadFile(s.Config)
		rig.Must(t, err)
		return []byte(strings.Replace(string(text), fileSink(from), fileSink(to), 1))
	}
	s.WriteFile(s.Config, edit("a", "b")) // a new file is renamed over it
	s.waitForSinks("b")
	rig.Must(t, os.WriteFile(s.Config, edit("b", "c"), 0o600)) // it is written in place
	s.waitForSinks("c")
	text := edit("c", "d")
	rig.Must(t, os.Rename(s.Config, s.Config+"~")) // it is moved away, and made anew
	rig.Must(t, os.WriteFile(s.Config, text, 0o600))
	s.waitForSinks("d")

	unwatched.waitForSinks("a")
	unwatched.Signal(syscall.SIGHUP)
	unwatched.waitForSinks("b")
}

func TestSecretFileIsReadAgain(t *testing.T) {
	t.Parallel()
	config := rig.RogueSink(t, "mine", "tell") + "secret_files = { password = \"password\" }\n"
	s := newSite(t, config)
	s.WriteFile("password", []byte("first-secret\n"))
	s.Start().WaitUp()
	s.WriteFile("password", []byte("second-secret\n"))
	said := s.reload(config)
	rig.Eventually(t, "the plugin to get the new password", func() bool {
		told, _ := os.ReadFile(s.Path("told"))
		return strings.Contains(string(told), "second-secret")
	})
	if all := said + s.Log() + s.Status().JSON; strings.Contains(all, "-secret") {
		t.Errorf("a password shows:\n%s", all)
	}
}

func TestChangedSinkKeepsItsBacklog(t *testing.T) {
	t.Parallel()
	s := newSite(t, deadSink("out"))
	s.track("out")
	s.Start().WaitUp("aws")
	s.feed(20)
	s.reload(fileSink("out"))
	s.wantOnce()
}

func TestBacklogOfARenamedSinkShowsAndCanBeHandedOver(t *testing.T) {
	t.Parallel()
	s := newSite(t, deadSink("old"))
	s.track("new")
	s.Start().WaitUp("aws")
	s.feed(20)
	s.reload(fileSink("new"))
	for range 2 {
		if status := s.Status(); !status.Sink("old").Removed || status.Sink("old").Backlog != 20 || !status.Alarmed("old") {
			t.Fatalf("the backlog is stranded in silence:\n%s", status.JSON)
		}
		s.Stop()
		s.Start()
	}
	s.MustRun("resend", "--sink", "old", "--via", "new")
	s.wantOnce()
	s.waitForSinks("new")
}

func TestLastValidConfigWinsDespiteAHungSink(t *testing.T) {
	t.Parallel()
	hung := func(n int) string { return rig.RogueSink(t, "hung", "hang") + fmt.Sprintf("window = %d\n", 100+n) }
	s := newSite(t, hung(0)+fileSink("out"))
	s.track("out")
	s.Start().WaitUp()
	s.feed(3)
	s.WaitStatus("the sink to hang", func(status rig.Status) bool { return status.Sink("hung").InFlight > 0 })
	for n := 1; n <= 20; n++ {
		config := hung(n) + fileSink("out") + fileSink(fmt.Sprint("s", n)) + "match = [\"acid-rain\"]\n"
		if n == 12 {
			config += "broken ="
		}
		s.write(config)
		s.Signal(syscall.SIGHUP)
		s.feed(1) // intake and the other sinks go on during a slow reload
	}
	s.ledger.Settle(t)
	s.WaitStatus("the last config", func(status rig.Status) bool { // The hung sink is down once its timeout has passed.
		return slices.EqualFunc(status.Sinks, []string{"hung", "out", "s20"}, func(p rig.Part, name string) bool { return p.Name == name && (p.Up || name == "hung") })
	})
	if status := s.Status(); status.Sink("hung").Backlog != int64(s.frames) || status.Alarmed("config") {
		t.Error(status.JSON)
	}
	s.Stop()
	rig.Eventually(t, "the plugins to die", func() bool { return !slices.ContainsFunc(s.RoguePids(), rig.Alive) })
}

func TestCertificateFileIsReadAgain(t *testing.T) {
	t.Parallel()
	certs := rig.NewCerts(t)
	pair, err := tls.LoadX509KeyPair(certs.ServerCert, certs.ServerKey)
	rig.Must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	config := fmt.Sprintf("[sink.web]\ntype = \"http\"\nurls = [%q]\nca_file = \"ca.pem\"\n", server.URL)
	s := newSite(t, config)
	trust := func(path string) {
		pem, err := os.ReadFile(path)
		rig.Must(t, err)
		s.WriteFile("ca.pem", pem)
	}
	trust(certs.CA)
	s.Start().WaitUp()
	s.feed(1)
	s.WaitStatus("delivery", rig.Status.Drained)

	// A sink that works would never read the file again by itself.
	trust(rig.NewCerts(t).CA)
	s.reload(config)
	s.feed(1)
	s.WaitStatus("the server to be distrusted", func(status rig.Status) bool { return status.Alarmed("certificate") && !status.Drained() })
}
