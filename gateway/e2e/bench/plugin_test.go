//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

// pluginSinks returns a function that turns a built-in sink's config into that of the same sink run as a plugin.
func pluginSinks(t *testing.T) func(*target) string {
	program := filepath.Join(t.TempDir(), "builtin")
	if out, err := exec.Command("go", "build", "-o", program, "stationgate/gateway/e2e/plugins/builtin").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return func(to *target) string {
		_, rest, _ := strings.Cut(to.sink, "type = ")
		kind, settings, _ := strings.Cut(rest, "\n")
		return fmt.Sprintf("[sink.out]\ntype = \"plugin\"\ncommand = [%q, %s]\n[sink.out.settings]\n%s", program, kind, settings)
	}
}

func asPlugin(t *testing.T) contender {
	sink := pluginSinks(t)
	return stationgate("stationgate, as a plugin", func(_ *rig.Daemon, j job) string { return sink(j.to) })
}

func TestLargestBulletinThroughAPlugin(t *testing.T) {
	to, body := queues(0)(t), make([]byte, plugins.MaxBulletin)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // it cannot fail
	var sent tally
	sent.send(body)
	to.consume(sent.arrive)
	d := rig.NewDaemon(t, pluginSinks(t)(to)).Start().WaitUp()
	rig.Must(t, os.WriteFile(d.Path("large.bin"), body, 0o600))
	began := time.Now()
	if r := d.Run("submit", d.Path("large.bin")); r.Code != 0 {
		t.Fatalf("%+v", r)
	}
	sent.settle(t, 1)
	report(t, "8 MiB of random bytes, from `submit` to RabbitMQ", "%.0f ms", result{"stationgate, as a plugin", milliseconds(time.Since(began))})
}
