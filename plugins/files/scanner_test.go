package files

import (
	"testing"
	"time"
)

func TestAStallDoesNotPutOffTheNextSweepOfASmallFolder(t *testing.T) {
	s := newScanner(&watch{Config: NewConfig()}, nil)
	s.folders["."] = &folder{}
	for entries, want := range map[int]time.Duration{10: 10 * time.Second, 500_000: 2000 * time.Second} {
		if _, rest := s.scanIntervals(2*time.Second, entries); rest != want {
			t.Errorf("two seconds over %d entries earn %v, want %v", entries, rest, want)
		}
	}
}
