//go:build root && servers

package file_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
	"stationgate/sinks/file"
)

// mountStick makes a filesystem in an image, and mounts it through FUSE with a script that gets the image and the folder.
func mountStick(t *testing.T, script string) string {
	image, dir := t.TempDir()+"/image", t.TempDir()
	must(t, os.WriteFile(image, nil, 0o600))
	must(t, os.Truncate(image, 64<<20))
	if said, err := exec.Command("sh", "-ec", script, "sh", image, dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	t.Cleanup(func() { rig.Must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func TestExFATTakesFilesAndLines(t *testing.T) {
	stick := mountStick(t, `mkfs.exfat "$1"; mount -t exfat-fuse -o loop "$1" "$2"`)
	c := file.NewConfig()
	c.Dir = plugins.Path(stick + "/{IIIII}")
	_, err := c.Check(t.Context(), plugins.Env{}, true)
	must(t, err)
	batch := []plugins.Envelope{named("a.txt", "1"), named("a.txt", "2"), named("A.TXT", "3")}
	confirm(t, open(t, c), batch...)
	confirm(t, open(t, c), batch...)
	if files := contents(t, stick+"/57494"); len(files) != 3 || files["a.txt"] != "1" {
		t.Errorf("the folder holds %q", files)
	}

	c.Dir, c.Format, c.Roll = plugins.Path(stick+"/lines"), file.JSONL, 100<<10
	plugintest.SinkSuite{Config: c, ReadBack: func(context.Context) ([]plugins.Envelope, error) { return readLines(stick + "/lines") }}.Test(t)
}

func TestFullFATFolderIsNamedWithAMendThatWorks(t *testing.T) {
	stick := mountStick(t, `mkfs.vfat -F16 "$1"; fusefat -o rw+ "$1" "$2" >/dev/null 2>&1`)
	must(t, os.Mkdir(stick+"/new", 0o700))
	c := file.NewConfig()
	c.Dir = plugins.Path(stick)
	sink := open(t, c)
	var err error
	for n := 0; err == nil && n < 200; n++ {
		_, err = plugintest.Deliver(t.Context(), sink, plugintest.Envelopes(1))
	}
	_, checked := c.Check(t.Context(), plugins.Env{}, true)
	for _, err := range []error{err, checked} {
		if !strings.Contains(fmt.Sprint(err), "ends in /{yyyy}-{MM}-{dd}") {
			t.Errorf("got %v", err)
		}
	}
	c.Dir += "/new/{yyyy}-{MM}-{dd}"
	sink = open(t, c)
	for _, e := range plugintest.Envelopes(3) {
		confirm(t, sink, e)
	}
	if files := tree(t, stick+"/new"); len(files) != 3 {
		t.Errorf("after the mend: %q", files)
	}
}
