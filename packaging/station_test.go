//go:build servers

package packaging

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

func TestMain(m *testing.M) { rig.Main(m) }

var (
	station = simulator.Station{ID: rig.Station}
	noon    = time.Date(2026, 7, 1, 4, 0, 0, 0, time.UTC)
)

func minute(n int) time.Time { return noon.Add(time.Duration(n) * time.Minute) }

// try runs a program, and returns all that it printed. The limit allows for a cold cross-compile.
func try(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "MAKEFLAGS=", "LC_ALL=C")
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	out, err := try(args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return out
}

// doesTheMainJob checks that a binary, run through prefix, keeps frames and files through a broker's
// outage and its own death, and then delivers them intact and in order.
func doesTheMainJob(t *testing.T, binary string, prefix ...string) {
	t.Helper()
	vhost := rig.SharedRabbit(t).NewVhost(t)
	link := rig.NewLink(t, rig.SharedRabbit(t).Addr)
	link.Set(rig.Conditions{Refuse: true})
	line := rig.NewPty(t)
	d := rig.NewDaemon(t, line.Input("aws")+"\n[input.isos]\ntype = \"files\"\ndir = \"isos\"\n"+rig.AMQPSink("province", vhost.URLVia(link.Addr)))
	d.Binary = d.WriteFile("stationgate", []byte("#!/bin/sh\ncd /\nexec "+strings.Join(append(prefix, binary), " ")+` "$@"`))
	rig.Must(t, os.Chmod(d.Binary, 0o700))
	d.Mkdir("isos")
	d.Start().WaitUp("aws", "isos")

	var ledger rig.Ledger
	vhost.Track(&ledger)
	const frames = 100
	for n := range frames {
		frame := station.Frame(plugins.SurfaceMinute, minute(n))
		ledger.Expect("line", frame)
		line.WriteLine(frame)
	}
	name, body := station.File(plugins.Status, noon)
	ledger.Expect("folder", body)
	d.WriteFile(filepath.Join("isos", name), body)
	d.WaitStatus("a backlog", func(s rig.Status) bool { return s.Sink("province").Backlog == frames+1 })

	d.Kill()
	link.Heal()
	d.Start()
	ledger.Settle(t)
	d.Stop()
}
