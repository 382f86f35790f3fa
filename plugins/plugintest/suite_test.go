package plugintest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

// verdict runs a suite in fake time, and returns what it reported.
type verdict struct {
	*testing.T
	said strings.Builder
}

func (v *verdict) Errorf(format string, args ...any) { fmt.Fprintf(&v.said, format+"\n", args...) }

// judge checks that a suite says words about each flaw, and nothing about a plugin without one.
func judge(t *testing.T, flaws map[string]string, run func(t plugintest.T, flaw string)) {
	for flaw, words := range flaws {
		t.Run(flaw, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				v := &verdict{T: t}
				run(v, flaw)
				if said := v.said.String(); !strings.Contains(said, words) || words == "" && said != "" {
					t.Errorf("want %q, got:\n%s", words, said)
				}
				time.Sleep(24 * time.Hour) // for what ignores cancellation
			})
		})
	}
}

// inOrder refuses the first envelope that it is given, and then notes whether the next is withdrawn.
type inOrder struct {
	memory
	withdrawn bool
}

func (s *inOrder) Open(context.Context, plugins.Env) (plugins.Sink, error) { return s, nil }

func (s *inOrder) Send(_ context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	answer(0, plugins.Later(errors.New("busy")))
	s.withdrawn = batch[len(batch)-1].Withdrawn()
	return errors.New("enough")
}

func TestSuiteWithdrawsARefusedAttempt(t *testing.T) {
	sink := &inOrder{}
	if err := (plugintest.SinkSuite{Config: sink}).Checks()[1].Run(t.Context()); err == nil || !sink.withdrawn {
		t.Errorf("withdrawn = %v, after %v", sink.withdrawn, err)
	}
}

// memory is a sink with at most one flaw.
type memory struct {
	flaw    string
	mu      sync.Mutex
	stored  []plugins.Envelope
	seen    map[string]bool
	stalled bool
}

func (m *memory) Validate() error { return nil }
func (m *memory) Close() error    { return nil }

func (m *memory) Open(context.Context, plugins.Env) (plugins.Sink, error) {
	if m.flaw == "closed" {
		return nil, errors.New("no route")
	}
	return m, nil
}

func (m *memory) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	switch {
	case m.stalled && m.flaw == "unstoppable":
		time.Sleep(time.Hour)
		return nil
	case m.stalled && m.flaw != "hasty":
		<-ctx.Done()
		return ctx.Err()
	case m.flaw == "silent":
		return nil
	case m.flaw == "extra":
		defer answer(len(batch), nil)
	case m.flaw == "twice":
		defer answer(0, nil)
	}
	for i := range batch {
		answer(i, m.store(&batch[i]))
	}
	return nil
}

func (m *memory) store(original *plugins.Envelope) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	e, at := *original, len(m.stored)
	switch id := e.Get(plugins.UUID); {
	case m.flaw == "limited" && len(e.Body) > 1000:
		return plugins.Never(errors.New("too large"))
	case m.flaw == "choking" && len(e.Body) > 1000:
		return errors.New("connection reset")
	case m.flaw == "unique" && m.seen[id]:
		return errors.New("duplicate key")
	case m.flaw == "forgetful":
		return nil
	case m.flaw == "trimming":
		e.Body = bytes.TrimSpace(e.Body)
	case m.flaw == "no aux":
		e.Headers = e.Headers[:plugins.Fields]
	case m.flaw == "meddling":
		original.Set(plugins.Sender, "me")
	case m.flaw == "reversing":
		at = 0
	default:
		m.seen[id] = true
	}
	m.stored = slices.Insert(m.stored, at, e)
	return nil
}

func (m *memory) readBack(context.Context) (stored []plugins.Envelope, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	stored, m.stored = m.stored, nil
	return stored, nil
}

func TestSinkSuiteFindsEachFlaw(t *testing.T) {
	judge(t, map[string]string{
		"none": "", "limited": "",
		"closed": "could not be opened: no route", "silent": "without an answer", "extra": "that it was not sent", "twice": "answered twice",
		"unstoppable": "ignored cancellation", "hasty": "cannot have acknowledged", "choking": "8 MiB", "unique": "a repeat is to be confirmed",
		"forgetful": "the far side lacks", "trimming": "a body changed", "no aux": "aux.note", "meddling": "changed the batch", "reversing": "out of order",
	}, func(t plugintest.T, flaw string) {
		m := &memory{flaw: flaw, seen: map[string]bool{}}
		plugintest.SinkSuite{Config: m, ReadBack: m.readBack, Stall: func() func() {
			m.stalled = true
			return func() { synctest.Wait(); m.stalled = false }
		}}.Test(t)
	})
}

// counter is an input of the numbers up to last, with at most one flaw.
type counter struct {
	flaw       string
	last, read atomic.Int64
}

func (c *counter) Validate() error                                          { return nil }
func (c *counter) Close() error                                             { return nil }
func (c *counter) Open(context.Context, plugins.Env) (plugins.Input, error) { return c, nil }

func (c *counter) Run(ctx context.Context, intake plugins.Intake) error {
	var at int64
	switch c.flaw {
	case "quitting":
		return nil
	case "unstoppable":
		time.Sleep(time.Hour)
	case "eager":
		at = c.read.Load()
	case "amnesic":
	default:
		_ = intake.Positions("at", func(p plugins.Position) error { _, err := fmt.Sscan(string(p.Value), &at); return err })
	}
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if at == c.last.Load() {
			continue
		}
		at++
		c.read.Store(at)
		body := []byte(strconv.FormatInt(at, 10))
		bulletin := plugins.Bulletin{Body: body}
		if c.flaw == "garbling" {
			bulletin.Body = append(bulletin.Body, '\n')
		}
		if err := intake.Accept(ctx, []plugins.Bulletin{bulletin}, []plugins.Position{{Key: "at", Value: body}}); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func TestInputSuiteFindsEachFlaw(t *testing.T) {
	judge(t, map[string]string{
		"none": "", "quitting": "stopped by itself", "unstoppable": "ignored cancellation", "garbling": "did not come intact",
		"eager": "hands in again what the spool did not take", "amnesic": "store a position",
	}, func(t plugintest.T, flaw string) {
		c := &counter{flaw: flaw}
		plugintest.InputSuite{Config: c, Resumes: true, Feed: func(context.Context) ([]byte, error) {
			return []byte(strconv.FormatInt(c.last.Add(1), 10)), nil
		}}.Test(t)
	})
}
