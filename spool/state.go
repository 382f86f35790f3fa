package spool

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"

	"stationgate/spool/wire"
)

// state is the key-value state. A change is committed in the log, beside its records, and waits in
// recent until its segment is folded into the file. Spool.mu guards it.
type state struct {
	db      *bolt.DB // nil until there is a sound file
	recent  map[string]value
	suspect bool // using db has failed, or it is open only for reading

	sorted, added []string // the keys of recent; added are yet to be sorted in
}

// value is nil data for a deleted key.
type value struct {
	data    []byte
	segment uint64 // in which it was set
}

// The file has one bucket, in which a key's first byte tells its use.
const (
	stateFile                       = "state.db"
	userKey, summaryKey, latestHead = "k", "s", "h"
)

var stateBucket = []byte("state")

func (v value) encode(key string) []byte {
	p := append(binary.AppendUvarint(make([]byte, 4, 16+len(v.data)), v.segment), v.data...)
	le.PutUint32(p, crc32.Update(crc32.Checksum([]byte(key), castagnoli), castagnoli, p[4:]))
	return p
}

func decodeValue(key, p []byte) (value, error) {
	if len(p) < 5 || le.Uint32(p) != crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, p[4:]) {
		return value{}, errDamaged
	}
	r := wire.Reader{Rest: p[4:]}
	return value{segment: r.Uint(), data: r.Rest}, r.Err
}

func appendChanges(p []byte, changes map[string][]byte) []byte {
	for key, data := range changes {
		if p = wire.AppendString(p, key); data == nil {
			p = append(p, 0)
		} else {
			p = wire.AppendString(append(p, 1), data)
		}
	}
	return p
}

// apply takes in what appendChanges wrote.
func (st *state) apply(payload []byte, segment uint64) {
	for r := (wire.Reader{Rest: payload}); len(r.Rest) > 0; {
		key, v := userKey+r.Text(), value{segment: segment}
		if r.Uint() != 0 {
			v.data = append([]byte{}, r.Bytes()...)
		}
		if r.Err == nil {
			st.set(key, v)
		}
	}
}

func (st *state) set(key string, v value) {
	old, known := st.recent[key]
	if !known {
		st.added = append(st.added, key)
	}
	if v.segment >= old.segment {
		st.recent[key] = v
	}
}

// recentWith copies out what starts with prefix. It seeks, since an input may ask once for each of its files.
func (st *state) recentWith(prefix string) map[string]value {
	slices.Sort(st.added)
	old, at := len(st.sorted), len(st.sorted)+len(st.added)
	st.sorted = append(st.sorted, st.added...)
	for _, key := range slices.Backward(st.added) {
		i, _ := slices.BinarySearch(st.sorted[:old], key)
		at -= copy(st.sorted[at-(old-i):at], st.sorted[i:old]) + 1
		st.sorted[at], old = key, i
	}
	st.added = nil

	found := map[string]value{}
	for i, _ := slices.BinarySearch(st.sorted, prefix); i < len(st.sorted) && strings.HasPrefix(st.sorted[i], prefix); i++ {
		found[st.sorted[i]] = st.recent[st.sorted[i]]
	}
	return found
}

// openState opens the file if it is sound, and otherwise moves what can be read of it into recent.
// It returns the spool's own keys. Unless the file is sound, every segment's changes must be applied.
func (s *Spool) openState(st *state) (own map[string]value, err error) {
	own = map[string]value{}
	file, size, err := s.folder.openSized(stateFile)
	if os.IsNotExist(err) || os.IsPermission(err) {
		return own, ignoreMissing(err)
	}
	if err != nil {
		s.setAside(stateFile)
		return own, nil
	}
	defer file.Close()
	walk := func(keep func(key string, v value)) (sound bool) {
		tree, intact := readBolt(file, size), true
		tree.walk(func(key, p []byte) {
			v, err := decodeValue(key, p)
			if intact = intact && err == nil; err == nil {
				keep(string(key), v)
			}
		})
		return tree.sound && intact
	}
	sound := walk(func(key string, v value) {
		if !strings.HasPrefix(key, userKey) {
			own[key] = v
		}
	})
	if sound {
		st.db, err = s.folder.openBolt(stateFile, 0, false)
		if isReadOnly(err) {
			st.db, err = s.folder.openBolt(stateFile, 0, true)
			st.suspect = err == nil
		}
		if os.IsPermission(err) {
			return nil, err
		}
		if err == nil && guard(func() error { return st.db.View(touchBucket) }) == nil {
			return own, nil
		}
		if st.db != nil {
			closeBolt(st.db)
		}
	}
	st.db, st.suspect = nil, false
	s.setAside(stateFile)
	walk(func(key string, v value) {
		if strings.HasPrefix(key, userKey) {
			st.set(key, v)
		}
	})
	return own, nil
}

func touchBucket(tx *bolt.Tx) error {
	if tx.Bucket(stateBucket) == nil {
		return errDamaged
	}
	return nil
}

// mendState reopens or replaces a suspect file, once the disk can be written. It needs writing.
func (s *Spool) mendState() error {
	s.mu.Lock()
	old, segments := s.state, slices.Clone(s.segments)
	s.mu.Unlock()
	if !old.suspect {
		return nil
	}
	if err := s.folder.writable(); err != nil {
		return err
	}
	closeBolt(old.db)
	st := state{recent: maps.Clone(old.recent), added: slices.Collect(maps.Keys(old.recent))}
	if _, err := s.openState(&st); err != nil {
		return err
	}
	for _, seg := range segments {
		if st.db == nil && seg.folded {
			s.scanSegment(seg, func(p []byte) { st.apply(p, seg.id) })
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = st
	for _, seg := range segments {
		seg.listed = false
	}
	return nil
}

// fold writes recent, the head and the finished segments' summaries to the file. It needs writing,
// and no segment may be active.
func (s *Spool) fold() error {
	if err := s.mendState(); err != nil {
		return err
	}
	s.mu.Lock()
	db, changes := s.state.db, maps.Clone(s.state.recent)
	changes[latestHead] = value{s.encodeHead(0)[entryHeader:], s.lastID}
	for _, id := range s.unlisted {
		changes[summaryOf(id)] = value{}
	}
	segments := slices.Clone(s.segments)
	for _, seg := range segments {
		if !seg.listed {
			changes[summaryOf(seg.id)] = value{seg.encode(), seg.id}
		}
	}
	s.mu.Unlock()

	put := func(tx *bolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists(stateBucket)
		for _, key := range slices.Sorted(maps.Keys(changes)) {
			if err != nil {
				break
			}
			if v := changes[key]; v.data == nil {
				err = bucket.Delete([]byte(key))
			} else {
				err = bucket.Put([]byte(key), v.encode(key))
			}
		}
		return err
	}
	var err error
	if db == nil {
		db, err = s.folder.createBolt(stateFile, 0, put)
	} else {
		err = guard(func() error { return db.Update(put) })
	}
	if err != nil {
		return s.stateFailed(db, err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.state, s.unlisted = state{db: db, recent: map[string]value{}}, nil
	for _, seg := range segments {
		seg.folded, seg.listed = true, true
	}
	return nil
}

func summaryOf(id uint64) string { return fmt.Sprintf("%s%d", summaryKey, id) }

func (s *Spool) stateFailed(db *bolt.DB, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if db != nil && db == s.state.db && !isNoSpace(err) {
		s.state.suspect = true
		s.tidySoon()
	}
	return fmt.Errorf("%s: %w", s.folder.path(stateFile), err)
}

// Get returns the value of a key of the state, or nil. The caller must not change it.
func (s *Spool) Get(key string) ([]byte, error) {
	key = userKey + key
	s.mu.Lock()
	v, ok := s.state.recent[key]
	db := s.state.db
	s.mu.Unlock()
	if ok {
		return v.data, nil
	}
	found, err := s.readState(db, key, key, 1)
	return found[key].data, err
}

// Scan visits, in order, the keys of the state that start with prefix. It holds no lock meanwhile.
func (s *Spool) Scan(prefix string, visit func(key string, value []byte) error) error {
	const chunk = 1024
	prefix = userKey + prefix
	s.mu.Lock()
	db, recent := s.state.db, s.state.recentWith(prefix)
	s.mu.Unlock()
	newer := slices.Sorted(maps.Keys(recent))

	for from, last := prefix, false; !last; {
		found, err := s.readState(db, prefix, from, chunk)
		if err != nil {
			return err
		}
		if last = len(found) < chunk; !last {
			from = slices.Max(slices.Collect(maps.Keys(found))) + "\x00"
		}
		for ; len(newer) > 0 && (last || newer[0] < from); newer = newer[1:] {
			found[newer[0]] = recent[newer[0]]
		}
		for _, key := range slices.Sorted(maps.Keys(found)) {
			if data := found[key].data; data != nil {
				if err := visit(key[len(userKey):], data); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// readState copies out up to limit keys with the prefix, from a key on.
func (s *Spool) readState(db *bolt.DB, prefix, from string, limit int) (map[string]value, error) {
	found := map[string]value{}
	if db == nil {
		return found, nil
	}
	err := guard(func() error {
		return db.View(func(tx *bolt.Tx) error {
			c := tx.Bucket(stateBucket).Cursor()
			for key, p := c.Seek([]byte(from)); len(found) < limit && bytes.HasPrefix(key, []byte(prefix)); key, p = c.Next() {
				v, err := decodeValue(key, bytes.Clone(p))
				if err != nil {
					return err
				}
				found[string(key)] = v
			}
			return nil
		})
	})
	if err != nil {
		return nil, s.stateFailed(db, err)
	}
	return found, nil
}
