//go:build servers

package plugins

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

// shell runs a script in dir, as an author who has stationgate and its source would.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", `stationgate() { "$STATIONGATE_BIN" "$@"; }; `+script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "STATIONGATE_SOURCE="+rig.Root(), "STATIONGATE_BIN="+rig.Binary(t))
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v\n%s", script, err, out)
	}
	return string(out)
}

// blocks returns the manual's code blocks in one language.
func blocks(t *testing.T, language string) (found []string) {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "plugins.md"))
	rig.Must(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(page, -1) {
		found = append(found, string(match[1]))
	}
	return found
}

func TestSinkFromTheManualRuns(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, strings.ReplaceAll(blocks(t, "toml")[0], "/var/lib/stationgate/", ""))
	d.WriteFile("source/main.go", []byte(blocks(t, "go")[0]))
	if out := shell(t, d.Path("source"), blocks(t, "sh")[0]+"cp journal .."); !strings.Contains(out, "kept every promise") {
		t.Error(out)
	}
	var ledger rig.Ledger
	rig.TrackLines(t, d.Path("journal.jsonl"), &ledger)
	submit(d.Start().WaitUp(), &ledger, []byte("hello"))
	ledger.Settle(t)
}

// dayThroughKills sends a simulated day down a serial line to the sink, whose plugin is killed again and
// again with bulletins in flight. It returns once the sink is owed nothing.
func dayThroughKills(t *testing.T, d *rig.Daemon, sink string, ledger *rig.Ledger) {
	t.Helper()
	line := rig.NewPty(t)
	d.WriteConfig(sink + "retry = \"100ms\"\ntimeout = \"1m\"\n" + line.Input("aws") + "max_drift = \"0\"\n")
	d.Start().WaitUp()
	station, kills := simulator.Station{ID: rig.Station}, 0
	for minute := range 24 * 60 {
		at := rig.FirstFrame.Add(time.Duration(minute) * time.Minute)
		for _, kind := range simulator.Kinds {
			if station.Due(kind, at) {
				frame := station.Frame(kind, at)
				ledger.Expect(kind, frame)
				line.WriteLine(frame)
			}
		}
		switch minute % 180 {
		case 150:
			d.WaitUp()
		case 179:
			for _, pid := range d.Children() {
				rig.Must(t, syscall.Kill(pid, syscall.SIGKILL))
				kills++
			}
		}
	}
	handedIn := int64(ledger.Tally().Accepted)
	d.WaitStatus("the day to be delivered", func(s rig.Status) bool { return s.Input("aws").Accepted == handedIn && s.Drained() })
	d.Stop()
	if t.Logf("%d bulletins, %d kills", handedIn, kills); kills < 6 {
		t.Error("too few kills found a plugin")
	}
}

func TestPythonExample(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, "")
	// The packages are installed once; the rest is as the manual has it.
	shell(t, d.Dir, `cp "$STATIONGATE_SOURCE"/plugins/examples/sqlite/*.* "$STATIONGATE_SOURCE"/plugins/external/protocol/plugin.proto .
		venv=$STATIONGATE_SOURCE/.cache/python
		[ -d "$venv" ] || python3 -m venv "$venv"
		"$venv"/bin/pip install --quiet --disable-pip-version-check -r requirements-dev.txt
		mkdir venv && cp "$venv"/pyvenv.cfg venv && cp -r "$venv"/bin venv && ln -s "$venv"/lib venv`)
	steps := strings.SplitN(blocks(t, "sh")[2], "\n", 5)[4]
	d.WriteFile("dump.sh", []byte(`python3 -c '
import base64, json, sqlite3, sys
for headers, body in sqlite3.connect(sys.argv[1]).execute("SELECT headers, body FROM bulletins ORDER BY id"):
    print(json.dumps(json.loads(headers) | {"body_base64": base64.b64encode(body).decode()}))' "$1"`))
	shell(t, d.Dir, strings.Replace(steps, " -- ", " --timeout 1m --read-back 'sh dump.sh test.db' -- ", 1))
	shell(t, d.Dir, `venv/bin/ruff check archive.py; venv/bin/ruff format --check archive.py
		venv/bin/python -m mypy --cache-dir "$STATIONGATE_SOURCE/.cache/mypy"`)

	var ledger rig.Ledger
	dayThroughKills(t, d, "[sink.archive]\ntype = \"plugin\"\ncommand = [\"venv/bin/python\", \"archive.py\"]\nsettings = { path = \"archive.db\" }\n", &ledger)
	shell(t, d.Dir, "sh dump.sh archive.db > archive.jsonl")
	rig.TrackLines(t, d.Path("archive.jsonl"), &ledger)
	if tally := ledger.Settle(t); tally.Repeats > 0 {
		t.Errorf("the archive keeps repeats: %+v", tally)
	}
	if log := d.Log(); strings.Contains(log, "Traceback") {
		t.Error(log)
	}
}
