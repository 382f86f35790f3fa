//go:build servers

package packaging

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/network"
)

func TestTheCentresDemoShowsOneSilentStationAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	checkout, log, listen := t.TempDir(), filepath.Join(t.TempDir(), "log"), rig.Loopback(rig.FreePort())
	temp, err := os.MkdirTemp("", "sg") // t.TempDir can be too long for a socket's path
	rig.Must(t, err)
	defer os.RemoveAll(temp)
	run(t, "cp", "-r", rig.Root()+"/packaging", rig.Root()+"/configs", checkout)
	rig.Must(t, os.Mkdir(checkout+"/bin", 0o755))
	rig.Must(t, os.Symlink(rig.Binary(t), checkout+"/bin/stationgate"))

	cmd := exec.Command(checkout + "/packaging/demo-centre")
	cmd.Env = append(os.Environ(), "TMPDIR="+temp, "LISTEN="+listen, fmt.Sprintf("BROKER_PORTS=%d,%d,%d", rig.FreePort(), rig.FreePort(), rig.FreePort()))
	demo, err := rig.Spawn(cmd, log)
	rig.Must(t, err)
	defer demo.Kill()
	for deadline := time.Now().Add(4 * rig.Patience); ; time.Sleep(100 * time.Millisecond) { // Erlang boots slowly on a busy machine.
		if shown, _ := os.ReadFile(log); strings.Contains(string(shown), "http://"+listen+"/\n") {
			break
		} else if !demo.Running() || time.Now().After(deadline) {
			t.Fatalf("the demo did not start:\n%s", shown)
		}
	}
	configs, _ := filepath.Glob(temp + "/*/receiver/stationgate.toml")
	rig.Eventually(t, "eleven stations to report, and the twelfth to be silent", func() bool {
		time.Sleep(time.Second)
		out, err := exec.Command(rig.Binary(t), "report", "--json", "--config", configs[0]).Output()
		rig.Must(t, err)
		var report network.Report
		rig.Must(t, json.Unmarshal(out, &report))
		var silent, reporting []string
		for _, s := range report.Stations {
			if s.State == network.Silent {
				silent = append(silent, s.ID)
			} else if s.Version != "" {
				reporting = append(reporting, s.ID)
			}
		}
		return len(reporting) == 11 && fmt.Sprint(silent) == "[57447]"
	})
	response, err := (&http.Client{Timeout: rig.Patience}).Get("http://" + listen + "/")
	rig.Must(t, err)
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Errorf("the page is %s", response.Status)
	}

	group := -demo.Pid()
	rig.Must(t, syscall.Kill(group, syscall.SIGINT)) // as Ctrl-C does
	rig.Eventually(t, "every process to end", func() bool { return syscall.Kill(group, 0) != nil })
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
