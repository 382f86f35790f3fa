package host

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func TestInputKeepsTheContractAcrossProcesses(t *testing.T) {
	t.Parallel()
	s := newStage(t, "input")
	plugintest.InputSuite{Config: &InputConfig{s.program}, Resumes: true, Feed: func(context.Context) ([]byte, error) {
		line := rand.Text() + "\n"
		s.write("next", s.read("in")+line)
		return []byte(line), os.Rename(s.path("next"), s.path("in"))
	}}.Test(t)
	s.wantAllDead()
}

// run opens and runs the input. stop cancels it, and returns what Run did.
func (s *stage) run(intake plugins.Intake) (input hostedInput, stop func() error) {
	s.Helper()
	opened, err := (&InputConfig{s.program}).Open(s.Context(), s.env)
	s.must(err)
	s.Cleanup(func() { opened.Close() })
	input = opened.(hostedInput)
	ctx, cancel := context.WithCancel(s.Context())
	done := make(chan error, 1)
	go func() { done <- input.Run(ctx, intake) }()
	_, err = input.Command(ctx, "READY")
	s.must(err)
	return input, func() error { cancel(); return <-done }
}

func TestCommandsReachTheInput(t *testing.T) {
	t.Parallel()
	s := newStage(t, "input")
	input, _ := s.run(new(plugintest.Intake))
	if reply, err := input.Command(t.Context(), "DATETIME"); err != nil || string(reply) != "echo DATETIME" {
		t.Errorf("got %q, %v", reply, err)
	}
	if reply, err := input.Command(t.Context(), "BAD"); err == nil || string(reply) != "F" || errors.Is(err, plugins.ErrUnsupported) {
		t.Errorf("a failure with a reply came as %q, %v", reply, err)
	}
	if _, err := input.Command(t.Context(), "LISTEN"); !errors.Is(err, plugins.ErrUnsupported) {
		t.Errorf("an unsupported command came as %v", err)
	}
}

func TestBackfillReturnsOnceAllIsAccepted(t *testing.T) {
	t.Parallel()
	s, intake := newStage(t, "input"), new(plugintest.Intake)
	input, _ := s.run(intake)
	from := time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)
	gap := plugins.Gap{Station: "57494", Device: "YTMP,000", Kind: plugins.SurfaceMinute, Interval: time.Minute, From: from, To: from.Add(2 * time.Minute)}
	s.must(input.Backfill(t.Context(), gap))
	want := plugins.Bulletin{Body: []byte("08:02:00"), Station: gap.Station, Device: gap.Device, Kind: gap.Kind, Interval: time.Minute, Observed: gap.To, Backfill: true}
	if got := intake.Bulletins(); len(got) != 3 || !reflect.DeepEqual(got[2], want) {
		t.Errorf("got %+v", got)
	}
}

func TestInputCanFlushAsItStops(t *testing.T) {
	t.Parallel()
	s, intake := newStage(t, "input"), new(plugintest.Intake)
	s.program.Settings["farewell"] = "half a frame"
	_, stop := s.run(intake)
	if err := stop(); !errors.Is(err, context.Canceled) || len(intake.Bulletins()) != 1 {
		t.Errorf("Run returned %v, having handed in %v", err, intake.Bulletins())
	}
}

func TestInputCanGiveUpOnAFullSpool(t *testing.T) {
	t.Parallel()
	s, intake := newStage(t, "input"), new(plugintest.Intake)
	input, _ := s.run(intake)
	intake.SetFull(true)
	_, err := input.Command(t.Context(), "HURRY")
	s.wantError(err, "deadline exceeded")
}

func TestManyPositionsComeInPages(t *testing.T) {
	t.Parallel()
	s, intake := newStage(t, "input"), new(plugintest.Intake)
	for i := range 5000 {
		s.must(intake.Accept(t.Context(), nil, []plugins.Position{{Key: fmt.Sprint("many/", i), Value: make([]byte, 1024)}}))
	}
	input, _ := s.run(intake)
	if reply, err := input.Command(t.Context(), "POSITIONS"); err != nil || string(reply) != "5000" {
		t.Errorf("got %q, %v", reply, err)
	}
}

func TestInputThatWillNotStopIsKilled(t *testing.T) {
	t.Parallel()
	s := newStage(t, "unstoppable-input")
	input, stop := s.run(new(plugintest.Intake))
	s.wantError(stop(), "ignored cancellation")
	s.wantError(input.Close(), "ignored cancellation")
	s.wantAllDead()
}
