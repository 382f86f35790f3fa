package spool

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"stationgate/plugins/durable"
)

// Format is the newest version of the files that this release knows. A spool has format 1 until it first
// saves a partial head, which is all that format 2 adds.
const Format = 2

// The version is the name of an empty file, where no damage to content can reach it.
const formatPrefix = "format-"

// Spool is an open spool. Its methods may be called from any goroutine.
type Spool struct {
	*queues
	*state
	*space
	folder   *folder
	segments *segments
	writer   exclusive[writer]
	waiting  exclusive[[]*request] // batches that wait for the writer
}

// exclusive holds a value that one goroutine at a time may use.
type exclusive[T any] struct {
	mu    sync.Mutex
	value T
}

func (e *exclusive[T]) lock() *T {
	e.mu.Lock()
	return &e.value
}

func (e *exclusive[T]) unlock() { e.mu.Unlock() }

// Open opens the spool in a folder, making it if need be. Damage is no reason to fail: see Damaged.
func Open(dir string, limits Limits) (*Spool, error) {
	if err := durable.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("spool: %w", err)
	}
	// A disk may be mounted at any moment, so the mount is looked up both before and after opening.
	mount := mountOf(dir, mountTable)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("spool: %w", err)
	}
	s, err := OpenCovered(root, limits)
	if err == nil {
		if s.folder.mount = mount; !s.Displaced() {
			s.folder.mount = mountOf(dir, mountTable)
		}
	}
	return s, err
}

// OpenCovered opens the spool in a folder that no path need lead to. It takes charge of closing root.
func OpenCovered(root *os.Root, limits Limits) (*Spool, error) {
	f, err := lockFolder(root)
	if err != nil {
		return nil, err
	}
	s, next := &Spool{folder: f}, new(schedule)
	next.timer = time.AfterFunc(maintainEvery, func() {
		defer s.writer.unlock()
		s.writer.lock().maintain()
	})
	s.queues = &queues{maintenance: next, opened: time.Now(), head: &head{counters: counters{seq: 1}, queues: map[Queue]*queue{}}}
	s.state = &state{maintenance: next, folder: f}
	s.segments = newSegments(f, s.queues, s.state, next)
	diskSize, _, _ := f.disk()
	s.space = &space{maintenance: next, folder: f, segments: s.segments, diskSize: cmp.Or(diskSize, 1<<40)}
	s.limits.Store(&limits)

	w := s.writer.lock()
	defer s.writer.unlock()
	*w = writer{maintenance: next, folder: f, queues: s.queues, state: s.state, segments: s.segments, space: s.space}
	w.repeats.reset()
	if err := w.load(); err != nil {
		_ = w.close() // There is nothing to save.
		return nil, fmt.Errorf("spool %s: %w", f.dir, err)
	}
	return s, nil
}

// load finds the segments and the newest head. No other goroutine has the spool yet, so it fills in
// the other parts directly.
func (w *writer) load() error {
	files, err := w.folder.list(".")
	if err != nil {
		return err
	}
	if err := w.folder.checkFormat(files); err != nil {
		return err
	}
	// What a killed run wrote may be readable, and not yet on the disk. If syncing fails, so will reading.
	_ = w.folder.sync(stateFile)
	own, err := w.state.open(nil, 0)
	if err != nil {
		return err
	}
	if h, err := decodeHead(own[latestHead].data); err == nil {
		w.queues.head, w.lastID = h, own[latestHead].segment
	}
	headID := w.lastID // The head was saved after this segment was finished.
	if w.state.db != nil {
		w.checkpointed = headID
	}
	delete(own, latestHead)
	for _, file := range files {
		if strings.HasSuffix(file.Name(), segmentSuffix+tempSuffix) {
			_ = w.folder.Remove(file.Name()) // Nothing was accepted into it.
		}
		id, err := strconv.ParseUint(strings.TrimSuffix(file.Name(), segmentSuffix), 10, 64)
		seg := newSegment(id)
		if err != nil || seg.name != file.Name() {
			continue
		}
		h, err := w.loadSegment(seg, own[summaryOf(id)].data, id >= headID)
		if err != nil {
			return err
		}
		if h != nil && id > headID {
			w.queues.head = h.after(w.queues.head)
		}
		delete(own, summaryOf(id))
	}
	for _, missing := range own {
		w.state.setSummary(missing.segment, nil)
	}
	h := w.queues.head
	for _, seg := range w.segments.all {
		if seg.newest > h.age {
			h.age, h.boot = seg.newest, ""
		}
	}
	h.resume()
	if w.queues.reconcile(w.segments.all) > 0 && len(w.folder.damaged()) == 0 {
		w.folder.noteDamage("(a missing segment)")
	}
	return nil
}

// loadSegment takes an older segment's summary from state.db if it can. Otherwise it scans the
// segment, and returns its head.
func (w *writer) loadSegment(seg *segment, savedSummary []byte, newest bool) (*head, error) {
	w.lastID = max(w.lastID, seg.id)
	w.segments.add(seg, w.folder.usedBy(seg.name))
	saved, err := decodeSummary(savedSummary)
	usable := err == nil && seg.id <= w.checkpointed
	if usable && !newest {
		seg.summary = saved
		return nil, nil
	}
	_ = w.folder.sync(seg.name) // See the sync of state.db in load.
	var found *scan
	for try := 0; try == 0 || (found.readErr != nil && try < 3); try++ {
		time.Sleep(time.Duration(try) * 200 * time.Millisecond)
		found = w.folder.scanSegment(seg, func(p []byte) {
			if seg.id > w.checkpointed {
				w.state.apply(p, seg.id)
			}
		})
	}
	switch {
	case os.IsPermission(found.readErr):
		return nil, found.readErr
	case found.readErr != nil && usable:
		seg.summary = saved
		return nil, nil
	case found.damaged:
		seg.onlyCopy = !w.folder.keepDamaged(seg.name)
	}
	seg.summary = found.summary
	w.state.setSummary(seg.id, seg.encode())
	w.segments.all.cacheIndex(seg, found.index)
	return found.head, nil
}

func (f *folder) checkFormat(files []os.DirEntry) error {
	marked := false
	for _, file := range files {
		text, ok := strings.CutPrefix(file.Name(), formatPrefix)
		if version, err := strconv.Atoi(text); ok && err == nil && version > Format {
			return fmt.Errorf("a newer stationgate wrote it (format %d; this one reads up to %d): upgrade, or choose another folder", version, Format)
		}
		marked = marked || ok
	}
	if marked {
		return nil
	}
	// The folder is synced along with the first segment. If there is no room for this, there is
	// none for a segment either, and the next start tries again.
	err := f.WriteFile(formatPrefix+"1", nil, 0o640)
	if isNoSpace(err) || isReadOnly(err) {
		return nil
	}
	return err
}

// allowPartialHeads marks the folder as format 2, and reports whether that mark is on the disk.
func (f *folder) allowPartialHeads() bool {
	if !f.isFormat2 && f.WriteFile(formatPrefix+"2", nil, 0o640) == nil && f.lock.Sync() == nil {
		f.isFormat2 = true
		_ = f.Remove(formatPrefix + "1") // The highest mark is the one that counts.
	}
	return f.isFormat2
}

// Prepare starts this run's segment, if there is room, so that the first record need not wait for that.
func (s *Spool) Prepare() {
	w := s.writer.lock()
	defer s.writer.unlock()
	if !w.closed && s.room() > s.segmentSize() {
		_ = w.ensureActive(0) // The first commit tries again, and says what is wrong.
	}
}

// Sync returns once all that has been settled is on disk.
func (s *Spool) Sync() error {
	defer s.writer.unlock()
	return s.writer.lock().commit(nil)
}

// Close saves what has been settled, and unlocks the folder.
func (s *Spool) Close() error {
	defer s.writer.unlock()
	return s.writer.lock().close()
}
