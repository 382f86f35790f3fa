package daemon

import (
	"os"
	"regexp"
	"strconv"
	"testing"
)

func mappedKiB(t *testing.T) int {
	t.Helper()
	status, err := os.ReadFile("/proc/self/smaps_rollup")
	if err != nil {
		t.Fatal(err)
	}
	field := func(name string) int {
		n, _ := strconv.Atoi(string(regexp.MustCompile(name + `: +(\d+)`).FindSubmatch(status)[1]))
		return n
	}
	return field("Rss") - field("Anonymous")
}

func TestWhatOnlyStartingNeededDoesNotStayResident(t *testing.T) {
	before := mappedKiB(t)
	unmapStartupCode()
	if after := mappedKiB(t); after > before-1024 {
		t.Fatalf("%d KiB were mapped, and %d are now", before, after)
	}
}
