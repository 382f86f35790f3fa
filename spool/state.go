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
	"sync"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"

	"stationgate/spool/wire"
)

// state owns the key-value state and its file, state.db. A change is committed in the log, beside its
// records, and waits in recent until the next checkpoint saves it in the file.
type state struct {
	folder      *folder
	maintenance *schedule
	failed      atomic.Bool // using db has failed, or it is open only for reading

	mu     sync.Mutex
	db     *bolt.DB // nil until there is a sound file
	recent changeSet
}

// changeSet is the latest value of each key that has changed. Its zero value is empty.
type changeSet struct {
	values        map[string]value
	sorted, added []string // its keys; added are yet to be sorted in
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
func (c *changeSet) apply(payload []byte, segment uint64) {
	for r := (wire.Reader{Rest: payload}); len(r.Rest) > 0; {
		key, v := userKey+r.Text(), value{segment: segment}
		if r.Uint() != 0 {
			v.data = append([]byte{}, r.Bytes()...)
		}
		if r.Err == nil {
			c.set(key, v)
		}
	}
}

func (c *changeSet) set(key string, v value) {
	if c.values == nil {
		c.values = map[string]value{}
	}
	old, known := c.values[key]
	if !known {
		c.added = append(c.added, key)
	}
	if v.segment >= old.segment {
		c.values[key] = v
	}
}

// withPrefix copies out what starts with prefix. It seeks, since an input may ask once for each of its files.
func (c *changeSet) withPrefix(prefix string) map[string]value {
	// The added keys are merged into the sorted ones, from the back.
	slices.Sort(c.added)
	old, at := len(c.sorted), len(c.sorted)+len(c.added)
	c.sorted = append(c.sorted, c.added...)
	for _, key := range slices.Backward(c.added) {
		i, _ := slices.BinarySearch(c.sorted[:old], key)
		at -= copy(c.sorted[at-(old-i):at], c.sorted[i:old]) + 1
		c.sorted[at], old = key, i
	}
	c.added = nil

	found := map[string]value{}
	for i, _ := slices.BinarySearch(c.sorted, prefix); i < len(c.sorted) && strings.HasPrefix(c.sorted[i], prefix); i++ {
		found[c.sorted[i]] = c.values[c.sorted[i]]
	}
	return found
}

func (st *state) apply(payload []byte, segment uint64) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.recent.apply(payload, segment)
}

// setSummary has the next checkpoint save a segment's summary, or delete it if that is nil.
func (st *state) setSummary(segment uint64, summary []byte) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.recent.set(summaryOf(segment), value{summary, segment})
}

// openState opens state.db if it is sound, and returns the spool's own keys. Otherwise it moves the
// users' keys that can be read into salvaged, and every segment's changes must be applied again.
func (f *folder) openState(salvaged *changeSet) (db *bolt.DB, own map[string]value, err error) {
	own = map[string]value{}
	file, err := f.openTolerant(stateFile)
	if os.IsNotExist(err) || os.IsPermission(err) {
		return nil, own, ignoreMissing(err)
	}
	if err != nil {
		f.keepDamaged(stateFile)
		return nil, own, nil
	}
	defer file.Close()
	walk := func(keep func(key string, v value)) (sound bool) {
		tree, intact := readBolt(file, file.size), true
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
		if db, err = f.openBolt(stateFile, 0, false); isReadOnly(err) {
			db, err = f.openBolt(stateFile, 0, true)
		}
		if os.IsPermission(err) {
			return nil, nil, err
		}
		if err == nil && guard(func() error { return db.View(checkBucket) }) == nil {
			return db, own, nil
		}
		closeBolt(db)
	}
	f.keepDamaged(stateFile)
	walk(func(key string, v value) {
		if strings.HasPrefix(key, userKey) {
			salvaged.set(key, v)
		}
	})
	return nil, own, nil
}

func checkBucket(tx *bolt.Tx) error {
	if tx.Bucket(stateBucket) == nil {
		return errDamaged
	}
	return nil
}

// open opens the file. If that has to be replaced, the changes of the listed segments up to checkpointed
// are applied again. The next checkpoint saves all their summaries in any case.
func (st *state) open(list []segmentStatus, checkpointed uint64) (own map[string]value, err error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	db, own, err := st.folder.openState(&st.recent)
	if err != nil {
		return nil, err
	}
	st.db = db
	st.failed.Store(db != nil && db.IsReadOnly())
	for _, s := range list {
		if st.recent.set(summaryOf(s.seg.id), value{s.encode(), s.seg.id}); db == nil && s.seg.id <= checkpointed {
			st.folder.scanSegment(s.seg, func(p []byte) { st.recent.apply(p, s.seg.id) })
		}
	}
	return own, nil
}

// save writes the recent changes and the head to the file. Only the writer may call it.
func (st *state) save(head value) (err error) {
	st.mu.Lock()
	st.recent.set(latestHead, head)
	db, changes := st.db, maps.Clone(st.recent.values)
	st.mu.Unlock()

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
	if db == nil {
		db, err = st.folder.createBolt(stateFile, 0, put)
	} else {
		err = guard(func() error { return db.Update(put) })
	}
	if err != nil {
		return st.fail(db, err)
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.db, st.recent = db, changeSet{}
	return nil
}

func summaryOf(id uint64) string { return fmt.Sprintf("%s%d", summaryKey, id) }

// fail has the file mended soon, unless it has been replaced already or the disk is only full.
func (st *state) fail(db *bolt.DB, err error) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	if db != nil && db == st.db && !isNoSpace(err) {
		st.failed.Store(true)
		st.maintenance.within(0)
	}
	return fmt.Errorf("%s: %w", st.folder.path(stateFile), err)
}

// Get returns the value of a key of the state, or nil. The caller must not change it.
func (st *state) Get(key string) ([]byte, error) {
	key = userKey + key
	st.mu.Lock()
	v, ok := st.recent.values[key]
	db := st.db
	st.mu.Unlock()
	if ok {
		return v.data, nil
	}
	found, err := st.read(db, key, key, 1)
	return found[key].data, err
}

// Scan visits, in order, the keys of the state that start with prefix. It holds no lock meanwhile.
func (st *state) Scan(prefix string, visit func(key string, value []byte) error) error {
	const chunk = 1024
	prefix = userKey + prefix
	st.mu.Lock()
	db, recent := st.db, st.recent.withPrefix(prefix)
	st.mu.Unlock()
	newer := slices.Sorted(maps.Keys(recent))

	for from, last := prefix, false; !last; {
		found, err := st.read(db, prefix, from, chunk)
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

// read copies out up to limit keys with the prefix, from a key on.
func (st *state) read(db *bolt.DB, prefix, from string, limit int) (map[string]value, error) {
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
		return nil, st.fail(db, err)
	}
	return found, nil
}
