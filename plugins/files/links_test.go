package files

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestAPathThatHangsLeadsWhereItLastDidAndIsAskedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var looks atomic.Int32
		answers := make(chan string, 1)
		f := lookup[string]{ask: func(string) string { looks.Add(1); return <-answers }}
		expect := func(want string, wantLooks int32) {
			t.Helper()
			if got := f.answer(); got != want || looks.Load() != wantLooks {
				t.Fatalf("got %q after %d looks, want %q after %d", got, looks.Load(), want, wantLooks)
			}
		}
		answers <- "a"
		expect("a", 1)
		expect("a", 2)
		expect("a", 2)
		answers <- "late"
		synctest.Wait()
		answers <- "b"
		expect("b", 3)
	})
}
