package gateway

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/ingest"
	"stationgate/gateway/stored"
	"stationgate/plugins"
)

func TestARemovedSinksBacklogShowsAndCanBeHandedOver(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		s := run(t, settings(dir, sinks{"old": sinkTo(isDown())}))
		backlog, far := s.submit(minute, 50, 100), &farSide{}
		changes := s.reload(settings(dir, sinks{"new": sinkTo(far)}))
		pass(time.Second)
		if old := s.health.Status().Sinks[1]; !old.Removed || old.Backlog != 50 || !s.alarmed("removed") || !slices.Equal(changes.Stopped, []string{"sink old"}) {
			t.Fatalf("%+v, %+v", old, changes)
		}
		expect(t, far)
		if n, err := s.store.Resend(t.Context(), stored.Selection{Sink: "old"}, "new"); n.Queued != 50 || err != nil {
			t.Fatal(n, err)
		}
		pass(time.Second)
		if expect(t, far, backlog); !s.health.Status().Healthy || len(s.list(stored.Selection{})) != 50 {
			t.Fatalf("%+v; %d listed", s.health.Status().Alarms, len(s.list(stored.Selection{})))
		}
	})
}

func TestAFailedReloadChangesNothingAndShows(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{}
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		if _, err := s.Reload(func() (*config.Config, error) { return nil, errors.New("line 3") }); err == nil || !s.alarmed("invalid") {
			t.Fatal(err)
		}
		changes := s.reload(settings(dir+"/moved", sinks{"up": sinkTo(far)}))
		if s.alarmed("invalid") || far.opens != 1 || !slices.Equal(changes.NeedRestart, []string{"spool.dir"}) {
			t.Fatalf("%+v, opened %d times", changes, far.opens)
		}
	})
}

func TestFiltersDecideWhoIsOwedAndTheRestIsHeld(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		surface, byType := &farSide{}, &farSide{}
		s := run(t, settings(dir, sinks{
			"surface": sinkTo(surface, func(c *config.Sink) { c.Match, c.Exclude = []string{"surface-*"}, []string{"station:9*"} }),
			"by-type": sinkTo(byType, func(c *config.Sink) { c.Match = []string{"type:A.0001.0044.*"} }),
		}))
		first, second := s.submit(hourly, 1, 100), s.submit(minute, 1, 100)
		receipt, err := s.writer.Submit([]plugins.Bulletin{
			{Kind: minute, Station: "90004", Body: []byte("excluded")}, {Kind: hourly, Station: "a.#", Body: []byte("hostile")},
		})
		pass(time.Second)
		expect(t, surface, first, second)
		expect(t, byType, first)
		held := s.list(stored.Selection{Held: true})
		if receipt.Held != 2 || err != nil || !strings.Contains(held[0].Held, "no sink") || !strings.Contains(held[1].Held, `"a.#"`) {
			t.Fatalf("%+v, %v, %+v", receipt, err, held)
		}
	})
}

func TestOnlyBulletinsWithATimeAreMerged(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		s := run(t, settings(dir, sinks{"up": sinkTo(&farSide{})}))
		timed, untimed := plugins.Bulletin{Body: []byte("x"), Observed: time.Now()}, plugins.Bulletin{Body: []byte("x")}
		corrected := timed
		corrected.Correction = "CCA"
		if got, err := s.writer.Submit([]plugins.Bulletin{timed, untimed, timed, untimed, corrected}); got != (ingest.Receipt{Accepted: 4, Repeats: 1}) {
			t.Fatal(got, err)
		}
	})
}

func TestAnExportImportedTwiceIsSentOnceAsItWas(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		cutOff, far := run(t, settings(dir+"/a", sinks{"up": sinkTo(isDown())})), &farSide{}
		_, err := cutOff.writer.Submit([]plugins.Bulletin{
			{Kind: hourly, Observed: time.Now(), Body: []byte{0xff, 0}, Device: "YTMP,000"}, {Body: []byte("untimed")}, {Body: []byte("bad"), Fault: "checksum"},
		})
		must(t, err)
		var export []plugins.Envelope
		for _, one := range cutOff.list(stored.Selection{}) {
			var e plugins.Envelope
			must(t, json.Unmarshal(one.Envelope.AppendJSON(nil), &e))
			export = append(export, e)
		}
		s := run(t, settings(dir+"/b", sinks{"up": sinkTo(far)}))
		for _, want := range []ingest.Receipt{{Accepted: 2, Held: 1}, {Repeats: 3}} {
			if got, err := s.writer.Import(export); got != want {
				t.Fatal(got, err)
			}
		}
		pass(time.Second)
		for i, got := range far.arrivals() {
			for _, f := range []plugins.Field{plugins.Ticket, plugins.MQSendTime} {
				got.Set(f, export[i].Get(f))
			}
			if !slices.Equal(got.Headers, export[i].Headers) || i > 1 {
				t.Fatalf("got %v\nwant %v", got.Headers, export[i].Headers)
			}
		}
		export[0].Body[1]++
		if _, err := s.writer.Import(export); err == nil || !strings.Contains(err.Error(), "damaged") || len(far.arrivals()) != 2 {
			t.Fatal(err)
		}
	})
}

func TestResendAndDropTouchOnlyWhatWasChosen(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far, down := &farSide{}, isDown()
		s := run(t, settings(dir, sinks{"up": sinkTo(far), "down": sinkTo(down)}))
		sent := s.submit(minute, 10, 100)
		pass(time.Second)
		sel := stored.Selection{From: time.Unix(1.7e9+3*60, 0), To: time.Unix(1.7e9+5*60, 0), Kinds: []string{"surface-*"}}
		if n, err := s.store.Resend(t.Context(), sel, ""); n.Queued != 3 {
			t.Fatal(n, err)
		}
		pass(time.Second)
		for _, dryRun := range []bool{true, false} {
			if byKind, err := s.store.Drop(t.Context(), sel, dryRun); byKind[minute] != 3 {
				t.Fatal(byKind, err)
			}
		}
		down.returns()
		pass(11 * time.Second)
		expect(t, far, sent, sent[2:5])
		expect(t, down, sent[:2], sent[5:])
	})
}

func TestAHandOverKeepsToFiltersAndIsFoundUnderItsNewSink(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far, folder, lake := isDown(), &farSide{}, sinkTo(&farSide{})
		s := run(t, settings(dir, sinks{"old": sinkTo(isDown()), "lake": lake}))
		backlog := s.submit(minute, 5, 100)
		s.reload(settings(dir, sinks{"new": sinkTo(far), "lake": lake, "folder": sinkTo(folder, func(c *config.Sink) {
			c.FallbackFor, c.CountsAsDelivery, c.Match = "new", true, []string{hourly}
		})}))
		_, err := s.store.Resend(t.Context(), stored.Selection{Sink: "old"}, "new")
		must(t, err)
		pass(time.Hour)
		far.returns()
		pass(time.Minute)
		_, err = s.store.Resend(t.Context(), stored.Selection{Sink: "new"}, "")
		must(t, err)
		pass(time.Minute)
		expect(t, far, backlog, backlog)
		if all, its := len(s.list(stored.Selection{})), len(s.list(stored.Selection{Sink: "new"})); all != 5 || its != 5 {
			t.Fatalf("%d listed, and %d under the new sink", all, its)
		}
	})
}

func TestWhatWasDroppedCanBeHandedInAgain(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := isDown()
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		s.submit(minute, 3, 100)
		_, err := s.store.Drop(t.Context(), stored.Selection{}, false)
		must(t, err)
		s.next = 0
		again := s.submit(minute, 3, 100)
		far.returns()
		pass(time.Minute)
		expect(t, far, again)
	})
}

func TestAWaitingCommandIsNotRunAfterDamage(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{}
		cfg := settings(dir, sinks{"up": sinkTo(far)})
		stopped, err := Open(cfg, slog.New(slog.DiscardHandler))
		must(t, err)
		must(t, stopped.commands.Take("up", plugins.Command{Body: []byte("@ping"), Headers: map[string]string{"UUID": "1"}}))
		pass(time.Second)
		must(t, errors.Join(stopped.Close(), os.Truncate(dir+"/state.db", 100)))
		run(t, cfg)
		if got := far.arrivals(); len(got) != 1 || got[0].Get(plugins.TaskState) != "unknown" {
			t.Fatalf("%+v", got)
		}
	})
}

func TestWhatOneSinkRefusedCountsOnceAfterItsRelease(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		picky, other := &farSide{verdict: func(*plugins.Envelope) error { return plugins.Never(errors.New("no")) }}, isDown()
		s := run(t, settings(dir, sinks{"picky": sinkTo(picky), "other": sinkTo(other)}))
		sent := s.submit(minute, 1, 100)
		pass(time.Second)
		picky.change(func() { picky.verdict = nil })
		for _, sel := range []stored.Selection{{Held: true}, {}} {
			n, err := s.store.Resend(t.Context(), sel, "")
			if pass(time.Second); n.Queued != 1 || err != nil || len(s.list(stored.Selection{})) != 1 {
				t.Fatalf("%+v: %d resent, %d listed, %v", sel, n, len(s.list(stored.Selection{})), err)
			}
		}
		other.returns()
		pass(time.Minute)
		expect(t, picky, sent, sent)
		expect(t, other, sent)
	})
}

func TestWhatEverySinkRefusedIsFoundAfterItsRelease(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		no := func(*plugins.Envelope) error { return plugins.Never(errors.New("no")) }
		a, b, c := &farSide{verdict: no}, &farSide{verdict: no}, &farSide{}
		s := run(t, settings(dir, sinks{"a": sinkTo(a), "b": sinkTo(b), "c": sinkTo(c, func(c *config.Sink) { c.Match = []string{hourly} })}))
		sent := s.submit(minute, 3, 100)
		pass(time.Second)
		if rows, once := len(s.list(stored.Selection{})), len(s.list(stored.Selection{Once: true})); rows != 6 || once != 3 {
			t.Fatalf("%d rows of %d bulletins", rows, once)
		}
		_, err := s.store.Resend(t.Context(), stored.Selection{Held: true}, "c")
		must(t, err)
		pass(time.Second)
		if expect(t, c, sent); len(s.list(stored.Selection{})) != 3 || len(s.list(stored.Selection{Held: true})) != 0 {
			t.Fatalf("%+v", s.list(stored.Selection{}))
		}
	})
}

func TestResendingTwiceInAnOutageQueuesOnce(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{}
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		sent := s.submit(minute, 3, 100)
		pass(time.Second)
		far.change(func() { far.down = map[int]bool{0: true} })
		for _, want := range []int{3, 0} {
			if n, err := s.store.Resend(t.Context(), stored.Selection{}, ""); n.Queued != want {
				t.Fatal(n, err)
			}
		}
		far.returns()
		pass(time.Minute)
		expect(t, far, sent, sent)
	})
}
