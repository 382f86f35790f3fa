//go:build root

package spool

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

// order hands in a command, and waits until it is journalled.
func (s *site) order(id, line string) {
	s.t.Helper()
	path := s.WriteFile("out/commands/"+id, fmt.Appendf(nil, "UUID: %s\n%s\n", id, line))
	rig.Eventually(s.t, "command "+id+" to be taken", func() bool { _, err := os.Stat(path); return os.IsNotExist(err) })
}

// awaitResults waits until the sink has n results, and returns their states in order.
func (s *site) awaitResults(n int) (states []string) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprint(n, " results"), func() bool {
		states = nil
		delivered(s.t, s.Daemon, func(e plugins.Envelope) { states = append(states, e.Get(plugins.TaskState)) })
		return len(states) >= n
	})
	return states
}

func TestCommandsFromBeneathTheDiskGetOneResultEach(t *testing.T) {
	s := newSite(t, 32<<20)
	// The device is unplugged, so a command for it waits.
	s.WriteConfig(s.config + "[input.aws]\ntype = \"serial\"\ndevice = \"unplugged\"\ndialect = \"plain\"\n" + mended + "commands = true\n")
	s.Mkdir("out/commands")
	s.start().order("on-the-disk", "@status")
	s.awaitResults(1)
	s.Stop()

	s.disk.Unmount()
	s.start().order("beneath", "@status")
	s.awaitResults(2)
	s.order("waiting", "READDATA")
	s.Stop()

	s.disk.Mount()
	s.start()
	for _, repeat := range []string{"on-the-disk", "beneath", "waiting"} {
		s.order(repeat, "@status")
	}
	s.order("last", "RESET")
	if got, want := s.awaitResults(4), []string{"done", "done", "unknown", "refused"}; !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("the results are %v, want %v", got, want)
	}
}
