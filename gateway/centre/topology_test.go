package centre

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stationgate/gateway/stationlist"
)

// write returns what it wrote, and the whole folder.
func write(t *testing.T, dir, list string) (Written, map[string]string) {
	t.Helper()
	plan, err := Remembered(dir)
	if err != nil {
		t.Fatal(err)
	}
	written, err := plan.Write(dir, mustRead(t, list), PasswordChanges{})
	if err != nil {
		t.Fatal(err)
	}
	return written, readFolder(t, dir)
}

// readFolder returns every file by its name. It fails if others could read any.
func readFolder(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode().Perm()&0o077 != 0 {
			return fmt.Errorf("%s is not private: %w", path, err)
		}
		if !info.IsDir() {
			text, err := os.ReadFile(path)
			files[info.Name()] = string(text)
			return err
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestRunningAgainChangesNoPasswordAndNoFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "network")
	first, before := write(t, dir, cleanList)
	again, after := write(t, dir, cleanList)
	if first.NewPasswords != 7 || again.NewPasswords != 0 || len(again.Notes) > 0 || !maps.Equal(before, after) {
		t.Fatalf("first %+v, and again %+v", first, again)
	}
	grown, after := write(t, dir, cleanList+"57461,BCWH\n")
	for name, text := range before {
		if strings.HasSuffix(name, ".password") && after[name] != text || grown.NewPasswords != 1 {
			t.Errorf("%s after a station was added: %+v", name, grown)
		}
	}
}

func TestAFileHoldsNoPasswordButItsOwnShovels(t *testing.T) {
	_, files := write(t, filepath.Join(t.TempDir(), "network"), cleanList)
	for _, broker := range []string{"BABJ", "BCWH", "ENMI"} {
		for name, text := range files {
			user, isPassword := strings.CutSuffix(name, ".password")
			if holds := strings.Contains(files[broker+".json"], strings.TrimSpace(text)); isPassword && holds != (user == shovelUser(broker)) {
				t.Errorf("%s.json holds the password of %s: %v", broker, user, holds)
			}
		}
	}
}

func TestBadSettingsWriteNothingAndRepeatNoPassword(t *testing.T) {
	for _, spoil := range []func(*Topology){
		func(p *Topology) { p.National = "amqp://u:123/secret@mq/" },
		func(p *Topology) { p.National = "mq.example" },
		func(p *Topology) { p.Queues = []string{"SUN=sunshine"} },
		func(p *Topology) { p.Queues = []string{"SUN"} },
		func(p *Topology) { p.Centre = "BCWH" },
		func(p *Topology) { p.Up = p.Down },
		func(p *Topology) { p.SetBroker("amqp://u:secret@mq") },
		func(p *Topology) { p.SetBroker("BCHW=amqp://mq") },
		func(p *Topology) { p.SetBroker("BCWH=amqp://mq/other") },
		func(p *Topology) { p.Provincial = []string{"BCHW"} },
		func(p *Topology) { p.SetQueues([]string{"CIMISS="}) },
		func(p *Topology) { p.Vhost = "a\nEND" },
	} {
		plan, dir := DefaultTopology(), filepath.Join(t.TempDir(), "network")
		spoil(&plan)
		_, err := plan.Write(dir, mustRead(t, cleanList), PasswordChanges{})
		if _, statErr := os.Stat(dir); err == nil || statErr == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v gave %v", plan, err)
		}
	}
}

func BenchmarkPlanFor70000Stations(b *testing.B) {
	list := []byte("station,province\n")
	for i := range 70_000 {
		list = fmt.Appendf(list, "%05d,BE%c%c\n", i, 'A'+i%6, 'A'+i%5)
	}
	for b.Loop() {
		stations, _, err := stationlist.Read(strings.NewReader(string(list)))
		if err == nil {
			_, err = DefaultTopology().plan(groupByProvince(stations), "BABJ")
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
