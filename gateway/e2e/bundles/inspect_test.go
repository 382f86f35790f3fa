package bundles

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestInspectUnpacksABundle(t *testing.T) {
	t.Parallel()
	sample := rig.Root() + "/gateway/bundle/testdata/1"
	packed, err := os.ReadFile(sample + ".bundle")
	rig.Must(t, err)
	want, err := os.ReadFile(sample + ".jsonl")
	rig.Must(t, err)
	d, attempt := rig.NewDaemon(t, "[sink.up]\ntype = \"pull\"\n"), regexp.MustCompile(`"MQ_SendTime":"[^"]*"`)
	if got := d.MustRun("inspect", "--body", sample+".bundle"); attempt.ReplaceAllString(got, "") != attempt.ReplaceAllString(string(want), "") {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	r := d.Run("inspect", d.WriteFile("cut", packed[:len(packed)/2]))
	if r.Code != 1 || r.Stdout != "" || !strings.Contains(r.Stderr, "the bundle cannot be unpacked: it is damaged") {
		t.Errorf("half a bundle gave %+v", r)
	}
}
