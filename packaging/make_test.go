//go:build servers

package packaging

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func TestAFreshCloneRunsAndInstalls(t *testing.T) {
	t.Parallel()
	clone, prefix := filepath.Join(t.TempDir(), "stationgate"), t.TempDir()
	run(t, "git", "clone", "--quiet", "file://"+rig.Root(), clone)
	run(t, "make", "-C", clone, "install", "PREFIX="+prefix)

	t.Run("make run shows bulletins and the page, and leaves nothing behind", func(t *testing.T) {
		temp, log, listen := t.TempDir(), filepath.Join(prefix, "log"), rig.Loopback(rig.FreePort())
		cmd := exec.Command("make", "-C", clone, "run", "LISTEN="+listen)
		cmd.Env = append(os.Environ(), "MAKEFLAGS=", "TMPDIR="+temp)
		demo, err := rig.Spawn(cmd, log)
		rig.Must(t, err)
		defer demo.Kill()
		rig.Eventually(t, "bulletins from the line and the folder", func() bool {
			shown, _ := os.ReadFile(log)
			if !demo.Running() {
				t.Fatalf("make run ended:\n%s", shown)
			}
			_, flow, _ := strings.Cut(string(shown), "http://"+listen+"/\n")
			delivered, _ := filepath.Glob(temp + "/*/outbox/Z_*")
			return strings.Contains(flow, plugins.SurfaceMinute) && strings.Contains(flow, plugins.RadiationMinute) && len(delivered) >= 3
		})
		response, err := (&http.Client{Timeout: rig.Patience}).Get("http://" + listen + "/")
		rig.Must(t, err)
		defer response.Body.Close()
		if page, _ := io.ReadAll(response.Body); !strings.Contains(string(page), "Stationgate") {
			t.Errorf("the page is %s: %s", response.Status, page)
		}

		rig.Eventually(t, "weather from the collector, the WXT and the Modbus sensor", func() bool {
			response, err := (&http.Client{Timeout: rig.Patience}).Get("http://" + listen + "/api/values")
			rig.Must(t, err)
			defer response.Body.Close()
			values, _ := io.ReadAll(response.Body)
			return strings.Contains(string(values), `"AAA5"`) && strings.Contains(string(values), `"Ta"`) && strings.Contains(string(values), `"air_temperature"`)
		})

		group := -demo.Pid()
		rig.Must(t, syscall.Kill(group, syscall.SIGINT)) // as Ctrl-C does
		rig.Eventually(t, "every process to end", func() bool { return syscall.Kill(group, 0) != nil })
		if left, _ := os.ReadDir(temp); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})

	t.Run("the installed binary needs no checkout", func(t *testing.T) {
		rig.Must(t, os.RemoveAll(clone))
		doesTheMainJob(t, filepath.Join(prefix, "bin", "stationgate"))
	})
}
