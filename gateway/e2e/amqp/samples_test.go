//go:build servers && samples

package amqp

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

func sample(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(os.Getenv("STATIONGATE_SAMPLES"), "cma", name))
	rig.Must(t, err)
	return data
}

func TestACapturedLineArrivesAsThirteenMessages(t *testing.T) {
	t.Parallel()
	wire := sample(t, "90004001_wire.bin")
	var frames [][]byte
	for _, line := range bytes.FieldsFunc(wire, func(r rune) bool { return r == '\r' || r == '\n' }) {
		line = bytes.Trim(line, " ")
		if bytes.HasPrefix(line, []byte("BG,")) && !slices.ContainsFunc(frames, func(f []byte) bool { return bytes.Equal(f, line) }) {
			frames = append(frames, line)
		}
	}
	if len(frames) != 13 {
		t.Fatalf("the capture has %d different frames", len(frames))
	}

	s := newStation(t, rig.SharedRabbit(t), "")
	s.Start().WaitUp()
	s.line.WritePieces(wire, 7)
	// In this copy of the capture an editor has replaced the 0xFF bytes, so no checksum holds.
	s.line.WritePieces(sample(t, "90004001_raw.txt"), 8)
	s.WaitStatus("25 frames to be held, and the rest sent", func(st rig.Status) bool { return st.Spool.Held == 25 && st.Drained() })
	if n := s.vhost.Depth(rig.Queue); n != len(frames) {
		t.Fatalf("%d messages arrived", n)
	}
	for i, d := range s.vhost.Collect(rig.Queue).Wait(len(frames)) {
		observed, err := time.Parse("20060102150405-07", string(bytes.Split(frames[i], []byte(","))[8])+"+08")
		rig.Must(t, err)
		checkMinuteFrame(t, d, frames[i], "90004", observed)
	}
}
