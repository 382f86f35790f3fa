package spool

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Format is the version of the files that this release writes.
const Format = 1

// The version is the name of an empty file, where no damage to content can reach it.
const formatPrefix = "format-"

// Spool is an open spool. Its methods may be called from any goroutine.
type Spool struct {
	dir      string
	folder   *folder
	diskSize int64
	opened   time.Time
	codecs   codecs

	// The locks, in the order in which they are taken.

	writing sync.Mutex // held through every change on disk
	closed  bool
	ballast bool // its file is known to be there
	repeats repeats

	scanning sync.Mutex // one scan at a time bounds their memory

	mu         sync.Mutex // never held during a read or a sync
	limits     Limits
	head       *head
	unsaved    int // changes to head since it was written
	saveFailed bool
	state      state
	segments   []*segment // oldest first
	active     *segment   // nil until there is something to write
	lastID     uint64
	unlisted   []uint64 // evicted segments that state.db still lists
	bytes      int64
	uses       uint64
	lastHolder map[Queue]*segment
	warm       warm
	waiting    []*request
	lastBulk   time.Time // when a large batch last came
	changed    chan struct{}
	timer      *time.Timer
	tidyAt     time.Time

	damageMu    sync.Mutex
	notSetAside map[string]time.Time // damaged files, and when each was found
}

// Open opens the spool in a folder, making it if need be. Damage is no reason to fail: see Damaged.
func Open(dir string, limits Limits) (*Spool, error) {
	if err := makeFolder(dir); err != nil {
		return nil, fmt.Errorf("spool: %w", err)
	}
	// The mount is looked up first. If another comes between the two, the later look tells.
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
	s := &Spool{
		dir: f.dir, folder: f, limits: limits, opened: time.Now(), diskSize: 1 << 40, codecs: newCodecs(),
		head: &head{seq: 1, queues: map[Queue]*queue{}}, state: state{recent: map[string]value{}},
		lastHolder: map[Queue]*segment{}, changed: make(chan struct{}), notSetAside: map[string]time.Time{},
	}
	s.warm.room = make(chan struct{}, 1)
	s.repeats.reset()
	if size, _, _ := f.disk(); size > 0 {
		s.diskSize = size
	}
	if err := s.load(); err != nil {
		s.release()
		return nil, fmt.Errorf("spool %s: %w", s.dir, err)
	}
	s.timer = time.AfterFunc(tidyEvery, s.tidy)
	return s, nil
}

func (s *Spool) load() error {
	files, err := s.folder.list(".")
	if err != nil {
		return err
	}
	if err := s.checkFormat(files); err != nil {
		return err
	}
	// As with a segment, what a killed run left may not be on the disk yet. Reading will tell of a fault.
	_ = s.folder.sync(stateFile)
	own, err := s.openState(&s.state)
	if err != nil {
		return err
	}
	if h, err := decodeHead(own[latestHead].data); err == nil {
		s.head, s.lastID = h, own[latestHead].segment
	}
	headID := s.lastID // of the segment that s.head comes after
	delete(own, latestHead)
	for _, file := range files {
		if strings.HasSuffix(file.Name(), segmentSuffix+tempSuffix) {
			_ = s.folder.Remove(file.Name()) // nothing was accepted into it
		}
		id, err := strconv.ParseUint(strings.TrimSuffix(file.Name(), segmentSuffix), 10, 64)
		seg := s.newSegment(id)
		if err != nil || seg.name != file.Name() {
			continue
		}
		h, err := s.loadSegment(seg, own[summaryOf(id)].data, id <= headID && s.state.db != nil, id >= headID)
		if err != nil {
			return err
		}
		if h != nil && id > headID {
			s.head = h
		}
		delete(own, summaryOf(id))
	}
	for _, v := range own {
		s.unlisted = append(s.unlisted, v.segment)
	}
	for _, seg := range s.segments {
		if seg.newest > s.head.age {
			s.head.age, s.head.boot = seg.newest, ""
		}
	}
	s.head.resume()
	if s.reconcile() > 0 && len(s.Damaged()) == 0 {
		s.noteDamage("(a missing segment)")
	}
	return nil
}

// loadSegment takes an older segment's summary from state.db if it can. Otherwise it scans the
// segment, and returns its head.
func (s *Spool) loadSegment(seg *segment, listed []byte, folded, newest bool) (*head, error) {
	s.segments, s.lastID = append(s.segments, seg), max(s.lastID, seg.id)
	s.resize(seg, s.folder.usedBy(seg.name))
	seg.folded = folded
	known, unknown := decodeSummary(listed)
	if seg.listed = unknown == nil && folded; seg.listed && !newest {
		seg.summary = known
		return nil, nil
	}
	// A kill can leave a commit that can be read and is not yet on the disk.
	_ = s.folder.sync(seg.name) // as above
	var found *scan
	for try := 0; try == 0 || (found.readErr != nil && try < 3); try++ {
		time.Sleep(time.Duration(try) * 200 * time.Millisecond)
		found = s.scanSegment(seg, func(p []byte) {
			if !folded {
				s.state.apply(p, seg.id)
			}
		})
	}
	switch {
	case os.IsPermission(found.readErr):
		return nil, found.readErr
	case found.readErr != nil && seg.listed:
		seg.summary = known
		return nil, nil
	case found.damaged:
		seg.onlyCopy = !s.setAside(seg.name)
	}
	seg.summary, seg.listed = found.summary, false
	s.cacheIndex(seg, found.index)
	return found.head, nil
}

func (s *Spool) checkFormat(files []os.DirEntry) error {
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
	err := s.folder.WriteFile(formatPrefix+strconv.Itoa(Format), nil, 0o640)
	if isNoSpace(err) || isReadOnly(err) {
		return nil
	}
	return err
}

// Age is a clock that never jumps and that goes on across restarts. It leaves out the time for
// which the machine was off.
func (s *Spool) Age() time.Duration { return s.head.age + time.Since(s.opened) }

// NextSeq returns the Seq that the next record will get.
func (s *Spool) NextSeq() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.head.seq
}

// Changed returns a channel that is closed when records have been stored or deleted. Take it before
// you look.
func (s *Spool) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// announce needs mu.
func (s *Spool) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// Prepare starts this run's segment, if there is room, so that the first record need not wait for that.
func (s *Spool) Prepare() {
	s.writing.Lock()
	defer s.writing.Unlock()
	if !s.closed && s.room() > s.segmentSize() {
		_, _ = s.writable(false) // the first commit tries again, and says what is wrong
	}
}

// Sync returns once all that has been settled is on disk.
func (s *Spool) Sync() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed {
		return ErrClosed
	}
	return s.commit(nil)
}

// Close saves what has been settled, and unlocks the folder.
func (s *Spool) Close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.close()
}

// close needs writing.
func (s *Spool) close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	s.timer.Stop()
	err := s.commit(nil)
	if s.active != nil {
		s.finish()
		_ = s.fold() // it lets damage to this segment be counted; the next run folds it otherwise
	}
	s.release()
	return err
}

func (s *Spool) release() {
	if s.state.db != nil {
		closeBolt(s.state.db)
	}
	s.folder.close()
}
