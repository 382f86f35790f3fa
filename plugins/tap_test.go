package plugins

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestATapCostsNothingOnceItsWatcherHasGone(t *testing.T) {
	var tap Tap
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := tap.Watch(ended, nil); err == nil {
		t.Fatal("the watch ended without an error")
	}
	data := []byte("abc")
	if n := testing.AllocsPerRun(10, func() { tap.Bytes(EventRead, data); tap.Note("a") }); n > 0 || tap.Watched() {
		t.Errorf("%v allocations; watched: %v", n, tap.Watched())
	}
}

func TestAStuckWatcherHoldsUpNobodyAndIsToldWhatItMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tap Tap
		batches := make(chan []Event)
		go tap.Watch(t.Context(), func(events []Event) error { batches <- events; return nil }) //nolint:errcheck // it ends with the test
		time.Sleep(time.Second)
		chunk := make([]byte, 1024)
		for range 10_000 {
			tap.Bytes(EventRead, chunk)
		}
		<-batches
		got := <-batches
		if len(got) != 2 || len(got[0].Data) == 0 || len(got[0].Data) > tapBuffer || !strings.Contains(got[1].Note, "events are not shown") {
			t.Fatalf("%d events, the first of %d bytes", len(got), len(got[0].Data))
		}
	})
}
