//go:build root

package host

import (
	"os"
	"testing"
)

func TestProgramOfAnotherUserIsRefused(t *testing.T) {
	s := newStage(t, "good")
	s.write("run.sh", "exec "+rogue+" good\n")
	s.program.Command = []string{"sh", "run.sh"}
	s.open()
	s.must(os.Chown(s.path("run.sh"), 12345, 12345))
	_, err := s.tryOpen()
	s.wantError(err, "belongs to user 12345")
}
