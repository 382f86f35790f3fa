package cli

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

func pageAt(address string) string { return fmt.Sprintf("\n[admin]\nlisten = %q\n", address) }

func TestStatusExitsAsAMonitoringCheck(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, archive+reader)
	expect(t, d.Run("status"), 2, "CRITICAL: stationgate is not running", "systemctl start")
	expect(t, d.Run("status", "--config", "absent.toml"), 3, "--config")

	submitFrames(d.Start().WaitUp(), 0, 3)
	archived(t, d)
	expect(t, d.Run("status"), 0, "OK: station 57494, no alarms, 3 bulletins waiting", "3, the oldest for", "of room")
	submitBroken(t, d)
	expect(t, d.Run("status"), 1, "WARNING: ", "1 bulletin held", "To do: `stationgate list --held`")

	d.WriteConfig(archive + reader + deadBroker())
	d.MustRun("reload")
	s := d.WaitStatus("an alarm", func(s rig.Status) bool { return s.Alarmed("sink province") })
	r := d.Run("status")
	expect(t, r, 2, "CRITICAL: ", "! sink province, for ", "DOWN")
	if strings.Count(r.Stdout, "\n") > 24 || strings.Contains(r.Stdout+s.JSON+d.Log(), "hunter2") {
		t.Errorf("it is longer than a screen, or shows the password:\n%s", r.Stdout)
	}
}

func TestStatusShowsWhatIsMissing(t *testing.T) {
	t.Parallel()
	line := rig.NewPty(t)
	d := started(t, line.Input("aws")+"max_drift = '0'"+archive)
	for _, minute := range []int{0, 1, 2, 7, 8, 9} {
		line.WriteLine(rig.Frame(rig.Station, minute))
	}
	d.WaitStatus("the frames", func(s rig.Status) bool { return s.Input("aws").Accepted == 6 })
	expect(t, d.Run("status"), 0, "surface-minute", "4, last 4 from")
}

func TestSocketIsPrivateSurvivesAKillAndServesProfiles(t *testing.T) {
	t.Parallel()
	d := started(t, archive)
	expect(t, d.Run("run"), 1, "another stationgate")
	expect(t, d.Run("status"), 3, "UNKNOWN: station 57494, no data yet through submit")
	d.Kill()
	expect(t, d.Run("reload"), 1, "not running")
	expect(t, d.Start().Run("reload"), 0)
	if info, err := os.Stat(d.Socket); err != nil || info.Mode().Perm() != 0o660 {
		t.Errorf("the socket is %v, %v", info.Mode(), err)
	}
	client := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", d.Socket)
	}}}
	expect(t, fetch(t, client, "GET", "http://s/v1/runtime", ""), 200, `"goroutines":`)
	expect(t, fetch(t, client, "GET", "http://s/debug/pprof/goroutine?debug=1", ""), 200, "goroutine profile")

	other := rig.NewDaemon(t, fmt.Sprintf("[admin]\nlisten = ''\nsocket = %q", d.Socket)+archive)
	expect(t, other.Run("run"), 1, "another program listens here")
	d.Stop()
	if _, err := os.Stat(d.Socket); err == nil {
		t.Error("the socket outlived a clean stop")
	}
}

func TestSocketWorksUnderALongPath(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, "[spool]\ndir = '"+strings.Repeat("a-long-folder/", 12)+"'"+archive)
	d.Launch()
	rig.Eventually(t, "an answer", func() bool { _, err := d.TryStatus(); return err == nil })
	d.Stop()
}

func TestReloadReportsTheOutcome(t *testing.T) {
	t.Parallel()
	d := started(t, archive)
	d.WriteConfig("[oops\n" + archive)
	expect(t, d.Run("reload"), 1, "not reloaded", d.Config+":1: ")
	expect(t, d.Run("status"), 1, d.Config+":1: ")

	d.WriteConfig(archive + "window = 5" + reader + "[log]\nformat = 'json'\n")
	expect(t, d.Run("reload"), 0, "Started: sink reader", "Restarted: sink archive", "Needs a restart of the daemon: log.format")
	d.WriteConfig(archive + "[spool]\ndir = 'moved'\n")
	expect(t, d.Run("reload"), 1, "spool.dir or admin.socket has changed, which needs a restart")
	expect(t, d.Run("reload", "--socket", "spool/admin.sock"), 0, "Needs a restart of the daemon: spool.dir")
}

func TestLogLevelChangesOnSIGHUP(t *testing.T) {
	t.Parallel()
	d := started(t, archive+"[log]\nlevel = 'error'\n")
	if d.MustRun("reload"); d.Log() != "" {
		t.Errorf("it logged %s", d.Log())
	}
	d.WriteConfig(archive + reader)
	for range 20 {
		d.Signal(syscall.SIGHUP)
	}
	d.WaitUp("reader").Stop()
	if !strings.Contains(d.Log(), "level=INFO msg=stopped") {
		t.Errorf("it logged %s", d.Log())
	}
}

func TestWatchedConfigAppliesItselfHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	d := started(t, archive)
	d.WriteConfig(archive + "[reload]\nwatch = true\n")
	d.MustRun("reload")
	for i, save := range []func([]byte){
		func(text []byte) { d.WriteFile(d.Config, text) },
		func(text []byte) { rig.Must(t, os.WriteFile(d.Config, text, 0o600)) },
		func(text []byte) {
			link := d.Path("link")
			rig.Must(t, os.Symlink(d.WriteFile("elsewhere/real.toml", text), link))
			rig.Must(t, os.Rename(link, d.Config))
		},
		func(text []byte) { d.WriteFile("elsewhere/real.toml", text) },
	} {
		text, err := os.ReadFile(d.Config)
		rig.Must(t, err)
		save(fmt.Appendf(text, "[sink.s%d]\ntype = 'pull'\n", i))
		d.WaitUp(fmt.Sprint("s", i))
	}
}

func TestSystemdHearsReadyWatchdogAndStoppingWithTheBrokerDown(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, deadBroker())
	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: d.Path("notify")})
	rig.Must(t, err)
	defer systemd.Close()
	rig.Must(t, systemd.SetDeadline(time.Now().Add(rig.Patience)))
	hear := func(want string) {
		for buffer, n := make([]byte, 64), 0; string(buffer[:n]) != want; {
			n, err = systemd.Read(buffer)
			rig.Must(t, err)
		}
	}
	d.Env = []string{"NOTIFY_SOCKET=" + d.Path("notify"), "WATCHDOG_USEC=1000000"}
	d.Launch()
	hear("READY=1")
	hear("WATCHDOG=1")
	d.Signal(syscall.SIGTERM)
	hear("STOPPING=1")
	rig.Must(t, d.Wait())
}

func TestSIGTERMEndsADaemonWhoseLogIsStuck(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, archive)
	unread, log, err := os.Pipe()
	rig.Must(t, err)
	defer unread.Close()
	defer log.Close()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	daemon := d.Command(ctx, "run")
	daemon.Stderr = log
	rig.Must(t, daemon.Start())
	rig.Eventually(t, "an answer", func() bool { _, err := d.TryStatus(); return err == nil })
	go log.Write(make([]byte, 1<<20)) //nolint:errcheck // it fills the pipe, and never finishes
	submitFrames(d, 0, 1)
	rig.Must(t, daemon.Process.Signal(syscall.SIGTERM))
	if err := daemon.Wait(); ctx.Err() != nil || daemon.ProcessState.ExitCode() != 1 {
		t.Fatalf("it should have given up by itself: %v", err)
	}
	expect(t, d.Run("list"), 0, "1 bulletin.")
}

func TestTakenPagePortStopsNothingAndHeals(t *testing.T) {
	t.Parallel()
	address := rig.Loopback(rig.FreePort())
	squatter, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	rig.Must(t, err)
	d := started(t, pageAt(address)+archive)
	d.WaitStatus("an alarm", func(s rig.Status) bool { return s.Alarmed("page listen") })
	submitFrames(d, 0, 1)
	archived(t, d)
	squatter.Close()
	d.WaitStatus("the alarm to end", func(s rig.Status) bool { return s.Healthy })
	expect(t, d.Run("status"), 0, "page at http://"+address)
}

func withPage(t *testing.T, config string) (*rig.Daemon, func(method, path, host string) rig.Result) {
	t.Helper()
	address := rig.Loopback(rig.FreePort())
	d := started(t, pageAt(address)+config)
	d.WaitStatus("the page", func(s rig.Status) bool { return strings.Contains(s.JSON, address) })
	return d, func(method, path, host string) rig.Result {
		return fetch(t, http.DefaultClient, method, "http://"+address+path, host)
	}
}

func TestPageIsReadOnlyAndAnswersOnlyToItsOwnNames(t *testing.T) {
	t.Parallel()
	_, ask := withPage(t, "hosts = ['station.example']"+archive)
	for host, code := range map[string]int{
		"": 200, "localhost:9470": 200, "[::1]:9470": 200, "Station.Example": 200, "other.example": 403, "localhost.example": 403,
	} {
		expect(t, ask("GET", "/api/status", host), code)
	}
	expect(t, ask("POST", "/v1/reload", ""), 405)
	expect(t, ask("GET", "/v1/export", ""), 404)
	expect(t, ask("GET", "/debug/pprof/", ""), 404)
}

func TestMetricsAndHealthFollowTheStatus(t *testing.T) {
	t.Parallel()
	line := rig.NewPty(t)
	d, ask := withPage(t, line.Input("aws")+"max_drift = '0'"+archive+reader)
	expect(t, ask("GET", "/healthz?strict", ""), 503, "unknown")
	line.WriteLine(rig.Frame(rig.Station, 0))
	d.WaitStatus("evidence", func(s rig.Status) bool { return s.Healthy })
	expect(t, ask("GET", "/healthz?strict", ""), 200, "ok")
	for _, minute := range []int{1, 3, 4} {
		line.WriteLine(rig.Frame(rig.Station, minute))
	}
	d.WaitStatus("delivery", func(s rig.Status) bool { return s.Sink("archive").Delivered == 4 })
	submitBroken(t, d)
	expect(t, ask("GET", "/healthz", ""), 200, "warning")
	expect(t, ask("GET", "/healthz?strict", ""), 503, "warning")
	metrics := ask("GET", "/metrics", "")
	expect(t, metrics, 200, `stationgate_input_accepted_total{input="aws"} 4`, `stationgate_sink_backlog{sink="reader"} 4`,
		`stationgate_sink_delivered_total{sink="archive"} 4`, `stationgate_alarm{id="held",source="spool"} 1`,
		`state="missing",station="57494"} 1`, "stationgate_verdict 1", "go_goroutines")

	for _, file := range []string{"configs/alerts.yml", "docs/monitoring.md"} {
		text, err := os.ReadFile(rig.Root() + "/" + file)
		rig.Must(t, err)
		for _, name := range regexp.MustCompile(`stationgate_\w+`).FindAllString(string(text), -1) {
			// The time left is not known until the intake has been measured.
			if !strings.Contains(metrics.Stdout, "# TYPE "+name+" ") && name != "stationgate_spool_time_left_seconds" {
				t.Errorf("%s names %s, which is not served", file, name)
			}
		}
	}
}
