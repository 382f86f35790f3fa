//go:build servers && root

package faults

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// mutant is the gateway with one safeguard taken out. It exists only in a temporary folder.
type mutant struct {
	name, parts  string
	pkg, old, by string // old is a regular expression
}

var mutants = []mutant{
	{"without syncs", "disk", "spool", `&bolt\.Options\{`, "&bolt.Options{NoSync: true, "},
	{"without confirms", "link", "sinks/amqp", `if m\.answered \|\| m\.confirm == nil \{`, "if !m.answered && m.confirm != nil { m.finish(nil) }; if true {"},
}

var runMutants = flag.Bool("mutants", false, "build the mutants, and require the short run to catch each")

// Without -mutants or -full this only checks that they still apply to the source, since a run that loses
// bulletins takes minutes to give up on them.
func TestTheRunCatchesAGatewayThatCheats(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			original, source := m.find(t)
			if *runMutants || *full && (*chosen == "" || slices.Contains(strings.Split(*chosen, ","), m.parts)) {
				mustLose(t, buildWith(t, original, regexp.MustCompile(m.old).ReplaceAllLiteralString(source, m.by)), m.parts)
			}
		})
	}
}

// find returns the one file of the package that has the mutant's text.
func (m mutant) find(t *testing.T) (path, source string) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(rig.Root(), m.pkg, "*.go"))
	rig.Must(t, err)
	found := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		rig.Must(t, err)
		if n := len(regexp.MustCompile(m.old).FindAll(text, -1)); n > 0 && !strings.HasSuffix(file, "_test.go") {
			path, source, found = file, string(text), found+n
		}
	}
	if found != 1 {
		t.Fatalf("%s has %q %d times, and the mutant needs it once", m.pkg, m.old, found)
	}
	return path, source
}

// buildWith builds the gateway as if the file at path held source.
func buildWith(t *testing.T, path, source string) string {
	t.Helper()
	dir := t.TempDir()
	changed, overlay, binary := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "stationgate")
	replace, err := json.Marshal(map[string]any{"Replace": map[string]string{path: changed}})
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(changed, []byte(source), 0o600))
	rig.Must(t, os.WriteFile(overlay, replace, 0o600))
	rig.Must(t, rig.Build(binary, "-overlay", overlay))
	return binary
}

func mustLose(t *testing.T, binary, parts string) {
	t.Helper()
	run := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestNothingAcceptedIsLost$", "-parts="+parts)
	run.Env = append(os.Environ(), "STATIONGATE_BIN="+binary)
	out, err := run.CombinedOutput()
	if err == nil || !strings.Contains(string(out), "was accepted and has not arrived") {
		t.Fatalf("the run found no loss (%v):\n%s", err, out)
	}
	_, verdict, _ := strings.Cut(string(out), "the ledger does not balance: ")
	verdict, _, _ = strings.Cut(verdict, "\n")
	t.Logf("caught: %s", verdict)
}
