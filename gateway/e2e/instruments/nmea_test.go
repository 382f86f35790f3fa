//go:build servers

package instruments_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func TestMain(m *testing.M) { rig.MainWide(m) }

func python(args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(rig.Root(), ".cache/instruments/bin/python"), args...)
}

func TestNMEAAgreesWithPynmea2(t *testing.T) {
	t.Parallel()
	verdicts, err := python("testdata/sentences.py").Output()
	rig.Must(t, err)
	var all, want, got []string
	for line := range strings.Lines(string(verdicts)) {
		verdict, sentence, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if all = append(all, sentence); verdict == "1" {
			want = append(want, sentence)
		}
	}
	d := rig.NewDaemon(t, "[sink.out]\ntype = 'file'\ndir = 'out'\n")
	file := d.WriteFile("nmea.txt", fmt.Appendf(nil, "%s\r\n", strings.Join(all, "\r\n")))
	for line := range strings.Lines(d.Run("inspect", "--format", "nmea", "--body", file).Stdout) {
		var e plugins.Envelope
		rig.Must(t, json.Unmarshal([]byte(line), &e))
		got = append(got, string(e.Body))
	}
	if t.Logf("pynmea2 takes %d of %d sentences", len(want), len(all)); len(want) < 200 || len(all) < 10*len(want) || !slices.Equal(got, want) {
		t.Errorf("we take %d, and alone %q", len(got), slices.DeleteFunc(got, func(s string) bool { return slices.Contains(want, s) }))
	}
}
