package bundle

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stationgate/plugins"
)

var newSample = flag.String("new-bundle-sample", "", "write testdata/`NAME`.bundle and its envelopes, for a new version of the format")

// sampleBulletins use every part of the format, and every rule for a made-up file name.
func sampleBulletins() []Bulletin {
	list := []plugins.Bulletin{
		{Body: []byte("no time, and no kind")},
		{Body: []byte{}, Kind: "unknown", Observed: noon.Add(-time.Hour), Backfill: true},
		{Body: []byte("BUFR\x00\x00\x0c\xff7777"), Kind: plugins.AcidRain, Observed: noon, Correction: "CCA", Regional: true, Station: "A0001"},
		{Body: []byte(`<?xml version="1.0"?>`), Kind: plugins.Status, Observed: noon},
		{Body: []byte("from a file\r\n"), Kind: plugins.Metadata, Observed: noon, Filename: "武汉.txt", Path: "2027/武汉.txt"},
	}
	for _, kind := range []string{plugins.SurfaceHourly, plugins.RadiationHourly, plugins.RadiationMinute, plugins.Metadata} {
		list = append(list, plugins.Bulletin{Body: []byte(kind), Kind: kind, Observed: noon})
	}
	bulletins := append(seal(list...), frames(plugins.SurfaceMinute, 3)...)
	bulletins[1].Lifetime, bulletins[4].DataID = time.Hour, "named by its sender"
	bulletins[4].Aux = []plugins.Header{{Name: "=Ticket", Value: "as received"}}
	return bulletins
}

func jsonLines(t *testing.T, packed []byte) (lines []byte) {
	t.Helper()
	b, err := new(Reader).Read(packed)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range envelopes(b) {
		lines = append(e.AppendJSON(lines), '\n')
	}
	return lines
}

// The samples must never change: stations in the field go on sending what their release wrote.
func TestReleasedVersionsStillOpen(t *testing.T) {
	if *newSample != "" {
		packed := new(Writer).pack(map[string]string{"site": "wuhan"}, sampleBulletins())
		for extension, content := range map[string][]byte{".bundle": packed, ".jsonl": jsonLines(t, packed)} {
			if err := os.WriteFile("testdata/"+*newSample+extension, content, 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	samples, _ := filepath.Glob("testdata/*.bundle")
	if len(samples) != version {
		t.Fatalf("there are %d samples for %d versions", len(samples), version)
	}
	for _, path := range samples {
		packed, _ := os.ReadFile(path)
		want, _ := os.ReadFile(strings.TrimSuffix(path, "bundle") + "jsonl")
		if got := jsonLines(t, packed); string(got) != string(want) {
			t.Errorf("%s gives\n%s\nwant\n%s", path, got, want)
		}
	}
}
