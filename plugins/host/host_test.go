package host

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
	"stationgate/plugins/plugintest"
)

var badStarts = map[string]string{
	"exit":        "exit status 3); its last words: no licence found",
	"version":     `speaks protocol version "2", and this gateway speaks version 1`,
	"tcp":         "must use a Unix socket",
	"netrpc":      "not of the form",
	"certificate": "no such file",
	"input":       "the plugin is an input, not a sink",
}

func TestBadStartIsExplained(t *testing.T) {
	t.Parallel()
	for mode, words := range badStarts {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := newStage(t, mode)
			_, err := s.tryOpen()
			s.wantError(err, words)
			s.wantAllDead()
		})
	}
}

func (s *stage) openBriefly(limit time.Duration) error {
	ctx, cancel := context.WithTimeout(s.Context(), limit)
	defer cancel()
	sink, err := (&SinkConfig{Program: s.program}).Open(ctx, s.env)
	if err == nil {
		return sink.Close()
	}
	return err
}

func TestStuckStartEndsWithItsContext(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"mute", "dumb-socket"} {
		s := newStage(t, mode)
		s.wantError(s.openBriefly(300*time.Millisecond), "did not start in time")
		s.wantAllDead()
	}
}

func TestMisbehaviourInSendIsExplained(t *testing.T) {
	t.Parallel()
	for mode, words := range map[string]string{
		"crash":       "its last words: panic: out of cheese",
		"overconfirm": "a bulletin that it was not sent",
		"twice":       "answered twice",
	} {
		s := newStage(t, mode)
		sink := s.open()
		_ = sink.Send(t.Context(), plugintest.Envelopes(3), func(i int, _ error) {
			if mode != "twice" || i != 0 {
				t.Errorf("%s: the answer for bulletin %d was believed", mode, i)
			}
		})
		s.wantError(s.failure(), words)
		s.wantError(sink.Send(t.Context(), plugintest.Envelopes(1), nil), words)
	}
}

func TestNonsenseAnswersAreNotBelieved(t *testing.T) {
	const confirmed = protocol.Verdict_VERDICT_CONFIRMED
	good := &protocol.Answer{Batch: 7, Count: 1, Verdict: confirmed}
	for name, answers := range map[string][]*protocol.Answer{
		"none":          {},
		"another batch": {good, {Batch: 8, Count: 1, Verdict: confirmed}},
		"overflow":      {good, {Batch: 7, Index: 1<<32 - 1, Count: 2, Verdict: confirmed}},
		"no count":      {good, {Batch: 7, Index: 1, Verdict: confirmed}},
		"no verdict":    {good, {Batch: 7, Index: 1, Count: 1}},
		"new verdict":   {good, {Batch: 7, Index: 1, Count: 1, Verdict: 9}},
		"twice":         {good, good},
	} {
		f := &sentMessage{due: plugins.NewOutstanding(2), envelopes: make([]plugins.Envelope, 2), answer: func(int, error) { t.Errorf("%s: an answer was passed on", name) }}
		if (&hostedSink{messages: map[uint64]*sentMessage{7: f}}).passOn(answers) == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestGarbledOutputIsLoggedHarmlessly(t *testing.T) {
	t.Parallel()
	s := newStage(t, "garble")
	s.must(s.deliver(s.open(), "a")[0])
	s.eventually("the output", func() bool { return strings.Contains(s.logged(), "forged") && strings.Contains(s.logged(), "Welcome!") })
	if log := s.logged(); !strings.Contains(log, "@level") || strings.Contains(log, `\x1b`) || len(log) > 4*maxText {
		t.Errorf("the log has %d bytes: %.2000s", len(log), log)
	}
}

func TestFloodsStayBounded(t *testing.T) {
	t.Parallel()
	s := newStage(t, "flood")
	for range 2 {
		sink := s.open()
		s.must(s.deliver(sink, "a")[0])
		s.eventually("the flood", func() bool { return strings.Count(s.logged(), "\n") >= 200 })
		s.must(sink.Close())
	}
	if lines := strings.Count(s.logged(), "\n"); lines > 210 {
		t.Errorf("%d lines were logged", lines)
	}

	s = newStage(t, "alarms")
	sink := s.open()
	s.eventually("the alarms", func() bool { return len(s.monitor.Alarms()) >= maxNames })
	if s.must(sink.Close()); len(s.monitor.Alarms()) != maxNames {
		t.Errorf("%d alarms stand", len(s.monitor.Alarms()))
	}
}

func TestChildrenDieWithThePlugin(t *testing.T) {
	t.Parallel()
	s := newStage(t, "fork")
	s.must(s.open().Close())
	s.wantAllDead()

	s = newStage(t, "fork")
	s.open()
	s.must(syscall.Kill(s.pids()[0], syscall.SIGKILL))
	s.wantError(s.failure(), "signal: killed")
	s.wantAllDead()
}

func TestChildThatHoldsThePipesDoesNotBlockClose(t *testing.T) {
	t.Parallel()
	s := newStage(t, "escape")
	sink := s.open()
	defer func() { s.must(syscall.Kill(s.pids()[1], syscall.SIGKILL)) }()
	s.must(sink.Close())
	if !sink.(*hostedSink).process.endsWithin(time.Minute) {
		t.Error("the pipes are still being read")
	}
}

func TestFrozenPluginCanBeCancelledAndClosed(t *testing.T) {
	t.Parallel()
	s := newStage(t, "good")
	sink := s.open()
	s.must(syscall.Kill(s.pids()[0], syscall.SIGSTOP))
	large := plugintest.Envelope(plugins.Other, make([]byte, plugins.MaxBulletin))
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(200*time.Millisecond, cancel)
	s.wantError(sink.Send(ctx, []plugins.Envelope{large, large, large, large}, nil), "canceled")
	s.wantError(sink.Close(), "was killed")
	s.wantAllDead()
}

func TestIdlePluginThatFreezesIsNoticed(t *testing.T) {
	defer func(old time.Duration) { probeEvery = old }(probeEvery)
	probeEvery = 300 * time.Millisecond
	s := newStage(t, "good")
	sink := s.open()
	s.must(syscall.Kill(s.pids()[0], syscall.SIGSTOP))
	s.wantError(s.failure(), "frozen")
	s.must(sink.Close())
	s.wantAllDead()
}

func TestNoWayOfFailingLeaks(t *testing.T) {
	tmp, err := os.MkdirTemp("/tmp", "t")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(tmp)
	s := newStage(t, "good")
	t.Setenv("TMPDIR", tmp)
	count := func(pattern string) int {
		found, _ := filepath.Glob(pattern)
		return len(found)
	}
	s.must(s.openBriefly(time.Minute))
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	before := count("/proc/self/fd/*")
	for _, mode := range []string{"good", "exit", "version", "tcp", "mute", "dumb-socket", "input", "fork"} {
		// Deadlines that fall at every stage of the start.
		for _, limit := range []time.Duration{0, 1, 3, 10, 30, 100} {
			s.program.Command[1] = mode
			_ = s.openBriefly(limit * time.Millisecond)
		}
	}
	s.wantAllDead()
	s.eventually("descriptors to close", func() bool { return count("/proc/self/fd/*") <= before })
	if n := count(tmp + "/*"); n > 0 {
		t.Errorf("%d socket folders are left", n)
	}
}
