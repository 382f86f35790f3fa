package plugins

import (
	"context"
	"testing"
	"time"
)

func TestEachEnvelopeTakesExactlyOneAnswer(t *testing.T) {
	o := NewOutstanding(2)
	if err := o.Answer(1); err != nil {
		t.Fatal(err)
	}
	for _, i := range []int{1, -1, 2} {
		if o.Has(i) || o.Answer(i) == nil {
			t.Errorf("an answer for index %d was taken", i)
		}
	}
	if o.Len() != 1 || !o.Has(0) {
		t.Errorf("%d answers are due, want only that for index 0", o.Len())
	}
}

func TestSleepSaysWhetherItWasCancelled(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if Sleep(ended, time.Hour) || !Sleep(t.Context(), time.Millisecond) {
		t.Error("the result is the wrong way round")
	}
}

func TestRotatedFilesAreNotScratchFiles(t *testing.T) {
	for name, want := range map[string]bool{
		".a": true, "~$a.txt": true, "a~": true, "a.TMP": true, "Thumbs.db": true, "a.dat": false, "a.dat.bak": false, "": false,
	} {
		if IsScratch(name) != want {
			t.Errorf("IsScratch(%q) is %v", name, !want)
		}
	}
}
