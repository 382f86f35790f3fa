package spool

import (
	"bytes"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func warmSize(s *Spool) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.warm.bytes
}

// followed returns a spool whose cursor has just taken a first record.
func followed(t *testing.T, dir string) (*Spool, *Cursor) {
	s := open(t, dir, forever)
	fill(t, s, 0, 1, 1)
	cursor := s.Cursor(minute)
	must(t, cursor.Take(0, func(Item) bool { return true }))
	return s, cursor
}

func TestWarmBlocksAreWhatTheDiskHolds(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s, cursor := followed(t, dir)
		sent := records(1, 1001, 500)
		for i := range sent {
			sent[i].Sinks = []string{"second", minute.Sink}
		}
		must(t, s.Append(Batch{Records: sent}))
		if warmSize(s) < 500_000 {
			t.Fatalf("only %d bytes are warm", warmSize(s))
		}
		var warm []Item
		must(t, cursor.Take(0, func(it Item) bool {
			it.Data = bytes.Clone(it.Data)
			warm = append(warm, it)
			return true
		}))
		if warmSize(s) != 0 {
			t.Fatalf("%d bytes were read from the disk, though they were warm", warmSize(s))
		}
		for name, items := range map[string][]Item{"warm": warm, "read again": owed(t, s, minute)[1:], "second": owed(t, s, Queue{"second", minute.Kind})} {
			if !slices.EqualFunc(items, sent, func(it Item, r Record) bool { return bytes.Equal(it.Data, r.Data) && it.Record().ID == r.ID }) {
				t.Errorf("%s: %d records, which differ from the %d stored", name, len(items), len(sent))
			}
		}
		if s.Settle(minute.Sink, warm, Delivered); s.Backlog()[minute] != 1 {
			t.Errorf("%v is owed", s.Backlog())
		}
	})
}

func TestACursorThatStopsCostsNeitherIntakeNorMemory(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s, _ := followed(t, dir)
		began := time.Now() // the bubble's clock moves only while a commit waits
		for n := 1; n < 40_000; n += 4000 {
			if fill(t, s, n, n+4000, 4000); warmSize(s) > mostWarm {
				t.Fatalf("%d bytes are warm", warmSize(s))
			}
		}
		if waited := time.Since(began); waited == 0 || waited > followedFor {
			t.Errorf("the commits waited for %v", waited)
		}
		if time.Sleep(3 * recentFor); warmSize(s) != 0 {
			t.Errorf("%d bytes are still warm", warmSize(s))
		}
		if items := owed(t, s, minute); len(items) != 40_001 {
			t.Errorf("%d are owed", len(items))
		}
	})
}

func TestDrainingABacklogKeepsLittleWarmAndHurriesNothing(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := open(t, dir, forever)
		fill(t, s, 0, 20_000, 4000)
		time.Sleep(time.Hour)
		cursor := s.Cursor(minute)
		for n := range 100 {
			taken := 0
			must(t, cursor.Take(0, func(Item) bool { taken++; return taken <= 100 }))
			fill(t, s, 20_000+n, 20_001+n, 1)
			time.Sleep(recentFor / 20)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.warm.blocks) > 20 || s.warm.followed() {
			t.Errorf("%d blocks are warm; followed: %v", len(s.warm.blocks), s.warm.followed())
		}
	})
}
