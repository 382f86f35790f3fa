package files

import (
	"slices"
	"testing"
	"time"

	"stationgate/plugins/plugintest"
)

// readWhile reads a file once, and lets a writer act between the finding of the position and the reading.
func (s *station) readWhile(rel string, events event, write func()) {
	s.Helper()
	env, _ := plugintest.NewEnv()
	s.must(s.Validate())
	r := newReader(newWatch(s.Config, env, &s.intake))
	r.now, r.watchdog = time.Now(), newWatchdog(s.Context(), r.watch, "file-hung")
	defer r.watchdog.disarm()
	_, err := r.load(s.Context())
	s.must(err)
	own, err := r.recordOf(rel)
	s.must(err)
	r.rootInode.Store(own.RootInode)
	file, err := r.open(rel)
	s.must(err)
	defer file.Close()

	f := &waiting{fileStat: r.newFileStat(rel, file.Mtime, stampOf(file.info)), events: events}
	p := r.newPass(rel, file)
	_, err = p.findPosition(f, own)
	s.must(err)
	write()
	_, err = p.readOn(s.Context(), f, own)
	s.must(err)
	s.must(r.commit(s.Context()))
}

func TestAFileThatIsRefilledAsItIsReadLosesNoRow(t *testing.T) {
	const sent, refill = "20260101000100 a\n20260101000100 a\n", "20260101000300 c\n20260101000300 d\n20260101000400 e\n"
	for name, events := range map[string]event{"as a copy": truncated, "as a file that grew": written} {
		t.Run(name, func(t *testing.T) {
			s := newStation(t, "lines")
			s.Pattern = `^(?P<time>\d{14}) `
			s.write("log", sent)
			s.start()
			s.expect("20260101000100 a", "20260101000100 a")
			s.stop()
			s.add("log", "20260101000200 b\n")
			s.readWhile("log", events, func() { s.write("log", refill) })
			s.start()
			for _, row := range []string{"20260101000300 c", "20260101000300 d", "20260101000400 e"} {
				s.eventually(row, func() bool { return slices.Contains(s.bodies(), row) })
			}
		})
	}
}
