package file

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
	"stationgate/sinks/internal/naming"
)

func TestCollectorMayRemoveAFolderInTheMiddleOfAWrite(t *testing.T) {
	root := t.TempDir()
	f := &files{folders: newFolders(root, naming.Folder{}, ""), prefix: ".test."}
	e := plugintest.Envelope(plugins.Other, []byte("body"))
	e.Set(plugins.Filename, "name")
	if err := errors.Join(f.prepare(root+"/a/2027"), f.prepare(root+"/b/2027"), os.RemoveAll(root+"/a"), os.RemoveAll(root+"/b")); err != nil {
		t.Fatal(err)
	}
	if err := f.write([]placed{{&e, 0, root + "/a/2027"}}); err != nil {
		t.Fatal(err)
	}
	if body, err := os.ReadFile(root + "/a/2027/name"); string(body) != "body" {
		t.Errorf("got %q and %v", body, err)
	}
	f.changed(root)
	if err := errors.Join(os.RemoveAll(root), f.sync()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a root that has gone gave %v", err)
	}
}
