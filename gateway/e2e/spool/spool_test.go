package spool

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	input = "[input.in]\ntype = \"files\"\ndir = \"in\"\nformat = \"cma\"\n"
	// A pull sink that nobody fetches from is an outage. The other is the same sink once it is over.
	outage = "[sink.out]\ntype = \"pull\"\n"
	mended = "[sink.out]\ntype = \"file\"\ndir = \"out\"\nformat = \"jsonl\"\n"
)

var newYear = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// minutes returns minute frames, each with its line end.
func minutes(from, to int) (frames []byte) {
	for n := from; n < to; n++ {
		frames = append(simulator.Station{ID: rig.Station}.AppendBenchFrame(frames, newYear.Add(time.Duration(n)*time.Minute)), '\n')
	}
	return frames
}

func waitAccepted(d *rig.Daemon, n int) {
	d.WaitStatus("the bulletins to be accepted", func(s rig.Status) bool { return s.Input("in").Accepted == int64(n) })
}

// delivered visits what the mended sink has written, once it is owed nothing.
func delivered(t *testing.T, d *rig.Daemon, visit func(plugins.Envelope)) {
	t.Helper()
	d.WaitStatus("the backlog to drain", rig.Status.Drained)
	paths, _ := filepath.Glob(d.Path("out/*.jsonl"))
	for _, path := range paths {
		file, err := os.Open(path)
		rig.Must(t, err)
		for lines := json.NewDecoder(bufio.NewReader(file)); lines.More(); {
			var e plugins.Envelope
			rig.Must(t, lines.Decode(&e))
			visit(e)
		}
		rig.Must(t, file.Close())
	}
}

func TestEveryBulletinOutsideTheDamageArrives(t *testing.T) {
	const count, page = 6000, 4096
	random := rand.New(rand.NewPCG(1, 1))
	// inUse returns a random page of bulletins that is not the old copy of another, which could do no harm.
	inUse := func(file []byte, used int) []byte {
		for {
			if p := file[(2+random.IntN(used/page-2))*page:][:page]; bytes.Count(p, []byte(",")) > 100 && bytes.Count(file, p[page/2:][:64]) == 1 {
				return p
			}
		}
	}
	for name, c := range map[string]struct {
		harm     func(file []byte, used int) []byte
		mostLost int
	}{
		// A page holds parts of two blocks at most, of some 50 frames each.
		"a page zeroed": {func(file []byte, used int) []byte {
			clear(inUse(file, used))
			return file
		}, 120},
		"a byte flipped": {func(file []byte, used int) []byte {
			inUse(file, used)[page/2] ^= 1
			return file
		}, 60},
		"the tail cut off":   {func(file []byte, used int) []byte { return file[:used*9/10] }, count / 8},
		"both meta pages":    {func(file []byte, _ int) []byte { clear(file[:2*page]); return file }, 0},
		"nothing left of it": {func([]byte, int) []byte { return nil }, count},
	} {
		t.Run(name, func(t *testing.T) {
			d, frames := rig.NewDaemon(t, input+outage), minutes(0, count)
			source := d.WriteFile("in/old.txt", frames)
			waitAccepted(d.Start(), count)
			d.Stop()
			rig.Must(t, os.Remove(source))
			segment := d.Path("spool/0000000001.seg")
			file, err := os.ReadFile(segment)
			rig.Must(t, err)
			rig.Must(t, os.WriteFile(segment, c.harm(file, len(strings.TrimRight(string(file), "\x00"))), 0o600))

			d.WriteConfig(input + mended)
			fresh := minutes(count, count+1)
			d.WriteFile("in/new.txt", fresh)
			waitAccepted(d.Start(), 1)
			sent, arrived := strings.Fields(string(frames)+string(fresh)), 0
			delivered(t, d, func(e plugins.Envelope) {
				i := slices.Index(sent, string(e.Body))
				if i < 0 {
					t.Fatalf("wrong, repeated or out of order: %s", e.Body)
				}
				sent, arrived = sent[i+1:], arrived+1
			})
			status, lost := d.Status(), count+1-arrived
			aside, _ := filepath.Glob(d.Path("spool/damaged/*"))
			if len(sent) > 0 || lost > c.mostLost || !status.Alarmed("set aside") || len(aside) != 1 || status.Spool.Damaged != int64(lost) {
				t.Fatalf("%d lost; set aside %v; %s", lost, aside, status.JSON)
			}
			t.Logf("%d of %d lay in the damage", lost, count)
		})
	}
}

func TestASecondDaemonIsRefused(t *testing.T) {
	d := rig.NewDaemon(t, mended).Start()
	if r := d.Run("run"); r.Code <= 0 || !strings.Contains(r.Stderr, "another stationgate") {
		t.Fatalf("%+v", r)
	}
	d.WaitUp("out") // its socket is still its own
}

func TestASpoolFromANewerReleaseIsRefused(t *testing.T) {
	d := rig.NewDaemon(t, mended)
	d.WriteFile("spool/format-99", nil)
	r := d.Run("run")
	if files, _ := os.ReadDir(d.Path("spool")); r.Code <= 0 || !strings.Contains(r.Stderr, "newer stationgate") || len(files) != 1 {
		t.Fatalf("%+v, leaving %v", r, files)
	}
}

func TestDiskUseFallsAfterAnOutageThroughKills(t *testing.T) {
	const count, limits = 30_000, "[spool]\ndir = \"spool\"\nkeep = \"0s\"\nquota = \"16MiB\"\n"
	d := rig.NewDaemon(t, input+outage+limits)
	d.WriteFile("in/frames.txt", minutes(0, count))
	waitAccepted(d.Start(), count)
	queued := d.Status().Spool.Bytes
	d.Stop()
	d.WriteConfig(input + mended + "rate = \"20MB\"\n" + limits)
	for step := range 6 {
		d.Start().WaitStatus("progress", func(s rig.Status) bool { return s.Sink("out").Backlog < int64(count-4000*(step+1)) })
		d.Kill()
	}
	bodies := map[string]string{}
	delivered(t, d.Start(), func(e plugins.Envelope) {
		if uuid, seen := bodies[string(e.Body)]; seen && uuid != e.Get(plugins.UUID) {
			t.Fatalf("a repeat with another UUID: %s", e.Body)
		}
		bodies[string(e.Body)] = e.Get(plugins.UUID)
	})
	status := d.WaitStatus("the spool to shrink", func(s rig.Status) bool { return s.Spool.Bytes < queued/10 })
	if len(bodies) != count || status.Alarmed("damaged") {
		t.Fatalf("%d arrived; %s", len(bodies), status.JSON)
	}
}

func TestARecordFromTheFutureIsFlaggedAndDisturbsNothing(t *testing.T) {
	d := rig.NewDaemon(t, input+mended)
	const century = 100 * 365 * 1440
	frames := slices.Concat(minutes(0, 3), minutes(century, century+1), minutes(3, 6))
	d.WriteFile("in/frames.txt", frames)
	waitAccepted(d.Start(), 7)
	var got []byte
	var flagged []bool
	delivered(t, d, func(e plugins.Envelope) {
		got = fmt.Appendf(got, "%s\n", e.Body)
		flagged = append(flagged, slices.Contains(e.Headers, plugins.Header{Name: "aux.time", Value: "future"}))
	})
	if string(got) != string(frames) || !slices.Equal(flagged, []bool{false, false, false, true, false, false, false}) || d.Status().Spool.Stored != 7 {
		t.Fatalf("flagged %v of\n%s", flagged, got)
	}
}
