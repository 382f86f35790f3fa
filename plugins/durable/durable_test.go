package durable

import (
	"os"
	"path/filepath"
	"testing"
)

func TestMkdirAllMakesParentsAndRefusesAFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b")
	for range 2 {
		if err := MkdirAll(dir, 0o750); err != nil {
			t.Fatal(err)
		}
	}
	file := filepath.Join(dir, "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{file, filepath.Join(file, "below")} {
		if MkdirAll(path, 0o750) == nil {
			t.Errorf("%s passed for a folder", path)
		}
	}
}
