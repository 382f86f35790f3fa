package files

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/plugins"
)

// Lines carry no time, so nothing later would hide a repeat in these tests.

func TestAHalfWrittenLineWaitsForItsEnd(t *testing.T) {
	s := newStation(t, "lines")
	s.write("log", "a\nb")
	s.start()
	s.expect("a")
	s.start()
	s.add("log", "c\nc\nc\n")
	s.expect("a", "bc", "c", "c")
}

func TestALastLineWithoutAnEndIsSentOnce(t *testing.T) {
	s := newStation(t, "lines")
	s.write("log", "a")
	s.start()
	s.expect("a")
	s.must(os.Chmod(s.full("log"), 0o640))
	s.start()
	s.expect("a")
	s.add("log", "\nb\n")
	s.expect("a", "b")
}

func TestAFileThatOnlyStartsLikeAnotherIsSentInFull(t *testing.T) {
	s := newStation(t, "lines")
	s.write("day1", "head\ncalm\n")
	s.start()
	s.expect("head", "calm")
	s.write("day10", "head\ncalm\ngale\n")
	s.expect("head", "calm", "head", "calm", "gale")
}

func TestAFileLaidOutInAdvanceIsFollowedAsItIsFilledIn(t *testing.T) {
	s := newStation(t, "custom")
	s.Start, s.End = "[", "]"
	s.write("day", "[a]------------")
	s.start()
	s.expect("[a]")
	s.overwrite("day", "[a]---[c]")
	s.expect("[a]", "[c]")
	s.overwrite("day", "[a][b]")
	s.expect("[a]", "[c]", "[a]", "[b]", "[c]")
}

func TestABadFrameIsHeldOnceHoweverOftenItsFileIsRewritten(t *testing.T) {
	s := newStation(t, "custom")
	s.Start, s.End = "[", "]"
	s.write("now", "[bad[1]")
	s.start()
	s.expect("[bad", "[1]")
	s.overwrite("now", "[bad[2]")
	s.expect("[bad", "[1]", "[2]")
}

func TestAFileOfAnotherFormatRaisesAnAlarm(t *testing.T) {
	s := newStation(t, "cma")
	s.write("notes", "nothing here\n")
	s.start()
	s.alarmed(noBulletin, "holds no bulletin of the format cma")
}

func TestALargeFileResumesAfterTheLastBatchThatWasAccepted(t *testing.T) {
	s := newStation(t, "lines")
	var want []string
	for n := range 13_000 {
		want = append(want, fmt.Sprintf("%0300d", n))
	}
	s.write("log", strings.Join(want, "\n")+"\n")
	for n := 1; n < len(want); n = len(s.intake.Bulletins()) + 1 {
		s.start()
		_, err := s.intake.Wait(t.Context(), n)
		s.must(err)
		s.stop()
	}
	s.start()
	s.add("log", "last\n")
	s.eventually("the last line", func() bool { return len(s.intake.Bulletins()) > len(want) })
	if got := s.bodies(); !slices.Equal(got, append(want, "last")) {
		t.Fatalf("%d lines, want %d in order", len(got), len(want)+1)
	}
}

func TestAnyRunOfRotationsGivesEachLineOnce(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s, random := newStation(t, "lines"), rand.New(rand.NewPCG(seed, 0))
			s.Include, s.Quiet = []string{"*.log"}, plugins.Duration(time.Minute)
			s.polled = seed >= 4
			var want []string
			line := func() string {
				want = append(want, fmt.Sprint("line ", len(want)))
				return want[len(want)-1] + "\n"
			}
			header := func() string {
				if seed%2 == 0 {
					return ""
				}
				want = append(want, "header")
				return "header\n"
			}
			s.write("a.log", header()+line())
			s.start()
			for round := range 6 {
				s.eventually("the lines so far", func() bool { return len(s.bodies()) >= len(want) })
				stopped, rotated := random.IntN(2) == 0, fmt.Sprint("a.log.", round)
				if stopped {
					s.stop()
					s.add("a.log", line())
				}
				switch random.IntN(3) {
				case 0:
					s.rename("a.log", rotated)
					s.add(rotated, line())
				case 1:
					old, err := os.ReadFile(s.full("a.log"))
					s.must(err)
					s.write(rotated, string(old))
				case 2:
					if stopped {
						want = want[:len(want)-1] // it goes with its file
					}
					s.must(os.Remove(s.full("a.log")))
				}
				if s.write("a.log", header()+line()+line()); stopped {
					s.start()
				}
			}
			s.eventually("all lines", func() bool { return len(s.bodies()) >= len(want) })
			time.Sleep(2 * settle)
			if got := slices.Sorted(slices.Values(s.bodies())); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				t.Fatalf("accepted %q, want %q", s.bodies(), want)
			}
			if files, heads := s.positions(filePrefix), s.positions("head/"); heads > files+1 {
				t.Fatalf("%d fingerprints are kept for %d files", heads, files)
			}
		})
	}
}

func TestANewFileThatEqualsADeletedOneIsSentButARenamedOneIsNot(t *testing.T) {
	s := newStation(t, "lines")
	s.write("r0.txt", "RAIN 0.0\n")
	s.start()
	s.expect("RAIN 0.0")
	s.stop()
	s.must(os.Remove(s.full("r0.txt")))
	s.write("r1.txt", "RAIN 0.0\n")
	s.start()
	s.expect("RAIN 0.0", "RAIN 0.0")
	s.stop()
	s.rename("r1.txt", "kept.txt")
	s.write("z.txt", "last\n")
	s.start()
	s.expect("RAIN 0.0", "RAIN 0.0", "last")
}
