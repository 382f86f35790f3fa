package rig

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Rogue returns the path of a plugin that behaves as its first argument says: see
// plugins/external/testdata/rogue. It adds its process id to the file "pids" in its folder.
func Rogue(t testing.TB) string {
	t.Helper()
	path, err := rogue()
	Must(t, err)
	return path
}

var rogue = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "sg-rogue")
	if err != nil {
		return "", err
	}
	AtExit(func() { os.RemoveAll(dir) })
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", dir, "./plugins/external/testdata/rogue")
	cmd.Dir = Root()
	return filepath.Join(dir, "rogue"), run(cmd)
})

// RogueSink returns the config of a sink that writes JSON lines to NAME.jsonl, as far as its mode lets it.
func RogueSink(t testing.TB, name, mode string) string {
	t.Helper()
	return fmt.Sprintf("\n[sink.%s]\ntype = \"plugin\"\ncommand = [%q, %q]\nsettings = { out = \"%[1]s.jsonl\" }\n", name, Rogue(t), mode)
}

// RoguePids returns the ids that the daemon's rogue plugins and their children have had, oldest first.
func (d *Daemon) RoguePids() (pids []int) {
	text, _ := os.ReadFile(d.Path("pids")) // there is none before the first start
	for field := range strings.FieldsSeq(string(text)) {
		pid, err := strconv.Atoi(field)
		Must(d.t, err)
		pids = append(pids, pid)
	}
	return pids
}

// Children returns the ids of the daemon's own child processes.
func (d *Daemon) Children() (pids []int) {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, path := range stats {
		if pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path))); Alive(pid) && parent(pid) == strconv.Itoa(d.Pid()) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// stat returns a process's state and its parent, or two empty strings if it is gone.
func stat(pid int) (state, parent string) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, _ = fmt.Sscan(string(text[bytes.LastIndexByte(text, ')')+1:]), &state, &parent)
	return state, parent
}

func parent(pid int) string {
	_, id := stat(pid)
	return id
}

// Alive reports whether a process exists, and is no zombie.
func Alive(pid int) bool {
	state, _ := stat(pid)
	return state != "" && state != "Z"
}

// TrackLines reports each envelope in a growing file of JSON lines to the ledger, until the test ends.
// It passes over results, and over lines that a kill cut short.
func TrackLines(t testing.TB, path string, ledger *Ledger) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	Must(t, err)
	var reading sync.WaitGroup
	t.Cleanup(reading.Wait)
	reading.Go(func() {
		defer file.Close()
		for rest := []byte(nil); t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			more, _ := io.ReadAll(file) // what is missing shows in the ledger
			lines := bytes.Split(append(rest, more...), []byte("\n"))
			for _, line := range lines[:len(lines)-1] {
				var e map[string]string
				if json.Unmarshal(line, &e) == nil && e["kind"] != "result" {
					binary, _ := base64.StdEncoding.DecodeString(e["body_base64"])
					ledger.Arrived(e["UUID"], append(binary, e["body"]...))
				}
			}
			rest = lines[len(lines)-1]
		}
	})
}

// Footprint is what a daemon holds on to.
type Footprint struct{ Goroutines, Descriptors, HeapBytes int }

// FootprintAt reads the metrics of a daemon whose admin.listen is addr.
func FootprintAt(t testing.TB, addr string) Footprint {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr+"/metrics", nil)
	Must(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Must(t, err)
	metric := func(name string) int {
		found := regexp.MustCompile(`(?m)^` + name + ` (.+)$`).FindSubmatch(text)
		if found == nil {
			t.Fatalf("the metrics lack %s", name)
		}
		value, err := strconv.ParseFloat(string(found[1]), 64)
		Must(t, err)
		return int(value)
	}
	// The collector's goal follows the live heap, and does not swing with garbage.
	return Footprint{metric("go_goroutines"), metric("process_open_fds"), metric("go_memstats_next_gc_bytes")}
}

// WaitFootprint waits until the daemon holds no more than it did before, give or take.
func WaitFootprint(t testing.TB, addr string, before Footprint) {
	t.Helper()
	var now Footprint
	flat := poll(func() bool {
		now = FootprintAt(t, addr)
		return now.Goroutines <= before.Goroutines+3 && now.Descriptors <= before.Descriptors+2 && now.HeapBytes <= before.HeapBytes+12<<20
	})
	if t.Logf("the daemon held %+v, and holds %+v", before, now); !flat {
		t.Error("that is a leak")
	}
}
