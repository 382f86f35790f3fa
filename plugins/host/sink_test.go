package host

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func TestSinkKeepsTheContractAcrossProcesses(t *testing.T) {
	t.Parallel()
	s := newStage(t, "good")
	s.program.Settings["out"] = "out"
	suite := plugintest.SinkSuite{Config: &SinkConfig{Program: s.program}, ReadBack: func(context.Context) ([]plugins.Envelope, error) {
		defer s.write("out", "")
		return s.stored()
	}}
	suite.Test(t)
	if closed, opened := strings.Count(s.read("closed"), "\n"), len(s.pids()); closed != opened {
		t.Errorf("Close reached the plugin %d times in %d runs", closed, opened)
	}
	s.wantAllDead()
}

func TestBatchOverTheMessageLimitPasses(t *testing.T) {
	t.Parallel()
	s := newStage(t, "good")
	bodies := append(slices.Repeat([]string{strings.Repeat("x", plugins.MaxBulletin)}, 5), "never")
	answers := s.deliver(s.open(), bodies...)
	s.must(errors.Join(answers[:5]...))
	s.wantError(answers[5], "ugly")
}

func TestEveryVerdictCrossesOver(t *testing.T) {
	t.Parallel()
	s := newStage(t, "good")
	answers := s.deliver(s.open(), "a", "later", "never", "b", "broken", "ttl")
	s.must(errors.Join(answers[0], answers[3]))
	if r := plugins.AsRefusal(answers[1]); r == nil || r.Final || r.Wait != 3*time.Second || r.Error() != "busy" {
		t.Errorf("later became %#v", r)
	}
	if r := plugins.AsRefusal(answers[2]); r == nil || !r.Final {
		t.Errorf("never became %#v", r)
	}
	if s.wantError(answers[4], "cable cut"); plugins.AsRefusal(answers[4]) != nil {
		t.Error("a broken connection became a refusal")
	}
	s.wantError(answers[5], "1m30s")
}

func TestAlarmsCountsAndFailureReachTheMonitor(t *testing.T) {
	t.Parallel()
	s := newStage(t, "good")
	sink := s.open()
	s.deliver(sink, "alarm", "alarm")
	s.eventually("the alarm and the count", func() bool {
		return s.monitor.Alarms()["plugin:disk"] == "nearly full; empty it" && s.monitor.Counter("retries") == 4
	})
	s.deliver(sink, "clear")
	s.eventually("the alarm to clear", func() bool { return len(s.monitor.Alarms()) == 0 })
	s.must(sink.Send(t.Context(), []plugins.Envelope{plugintest.Envelope(plugins.Other, []byte("fail"))}, func(int, error) {}))
	s.wantError(s.failure(), "link lost")
}

func TestCommandIsAcknowledgedOnlyOnceTaken(t *testing.T) {
	t.Parallel()
	s := newStage(t, "commands")
	s.write("command", strings.Repeat("X", 5000))
	source := s.open().(plugins.CommandSource)
	s.wantError(source.Receive(t.Context(), func(plugins.Command) error { return errors.New("journal full") }), "journal full")

	taken := make(chan plugins.Command, 1)
	go func() { _ = source.Receive(t.Context(), func(c plugins.Command) error { taken <- c; return nil }) }()
	select {
	case c := <-taken:
		if len(c.Body) != plugins.MaxCommand+1 || c.Origin != "centre" || c.Station != plugintest.StationID || c.Headers["lifeCycle"] != "600" {
			t.Errorf("the command came as %+v", c)
		}
	case <-time.After(time.Minute):
		t.Fatal("the command that was not taken did not come again")
	}
	s.eventually("the acknowledgement", func() bool { return s.read("command") == "" })
}

func TestSinkWithoutCommandsSaysSo(t *testing.T) {
	t.Parallel()
	err := newStage(t, "good").open().(plugins.CommandSource).Receive(t.Context(), nil)
	if !errors.Is(err, plugins.ErrUnsupported) {
		t.Fatal(err)
	}
}

func TestSDKLinksNoneOfTheDaemon(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-deps", ".", "../plugintest").Output()
	if err != nil || !strings.Contains(string(out), "hashicorp/go-plugin") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for _, banned := range []string{"stationgate/gateway", "stationgate/spool", "stationgate/sinks", "bbolt", "amqp091", "franz-go", "prometheus", "cobra", "tarm"} {
		if strings.Contains(string(out), banned) {
			t.Errorf("a plugin would link %s", banned)
		}
	}
}
