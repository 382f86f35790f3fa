package file

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/durable"
)

const (
	recentSuffix = ".recent"
	olderSuffix  = ".1"
	// A journal is replaced once it has this many keys, which is twice the largest window, or this age.
	// The one before it is kept.
	journalKeys = 1 << 17
	journalAge  = time.Hour
)

// recent keeps repeats out of JSON lines. After a crash the gateway sends again what it had not yet saved
// as delivered, so a hidden journal lists the lines that were written lately.
//
// Each write has two entries. The first says where its lines will go, and is synced before they are written.
// The second has their keys. If a crash comes in between, the keys are read from the lines that got there.
// Whatever is missing or damaged in the journal can only cause a repeat.
type recent struct {
	root, path string
	earlier    []lineKey // sorted; only what was written before this opening can come again
	keys       int       // in the current journal
	since      time.Time // when that was begun or opened
	replaced   bool      // in this opening
}

type journalEntry struct {
	Begun []*addition `json:"begun,omitempty"`
	Keys  []byte      `json:"keys,omitempty"`
}

// A lineKey is a hash of the headers that tell a bulletin from any other, and from itself once an operator has resent it.
type lineKey [16]byte

func keyOf(e *plugins.Envelope) lineKey {
	sum := sha256.Sum256([]byte(e.Get(plugins.UUID) + " " + e.Get(plugins.Checksum) + " " + e.Get(plugins.Ticket) + " " + e.Get(plugins.TaskState)))
	return lineKey(sum[:])
}

func compareKeys(a, b lineKey) int { return bytes.Compare(a[:], b[:]) }

// openRecent reads the journals, and completes a write that a crash interrupted.
func openRecent(root, prefix string) (*recent, error) {
	r := &recent{root: root, path: filepath.Join(root, prefix+recentSuffix[1:]), since: time.Now()}
	var last journalEntry
	for _, path := range []string{r.path + olderSuffix, r.path} {
		r.keys = 0
		err := readLines(path, 0, math.MaxInt, func(line []byte) {
			if entry := (journalEntry{}); json.Unmarshal(line, &entry) == nil {
				last, r.keys = entry, r.keys+r.remember(entry.Keys)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	var found []byte
	for _, a := range last.Begun {
		if !filepath.IsLocal(a.Path) {
			continue
		}
		keys, err := r.keysWritten(a)
		if err != nil {
			return nil, err
		}
		found = append(found, keys...)
	}
	r.keys += r.remember(found)
	slices.SortFunc(r.earlier, compareKeys)
	if len(found) == 0 {
		return r, nil
	}
	return r, r.save(journalEntry{Keys: found}, true)
}

// remember adds keys to the earlier ones, and says how many.
func (r *recent) remember(keys []byte) int {
	n := len(keys) / len(lineKey{})
	for i := range n {
		r.earlier = append(r.earlier, lineKey(keys[i*len(lineKey{}):]))
	}
	return n
}

// keysWritten returns the keys of those lines of an addition that are in its file, once they are safely on the disk.
func (r *recent) keysWritten(a *addition) (keys []byte, err error) {
	err = readLines(filepath.Join(r.root, a.Path), a.At, a.Lines, func(line []byte) {
		if !json.Valid(line) {
			return
		}
		// The site may have renamed the headers, so they are found by their position.
		e := plugins.NewEnvelope("", nil)
		tokens := json.NewDecoder(bytes.NewReader(line))
		for i := range 1 + 2*plugins.Fields {
			if token, _ := tokens.Token(); i > 0 {
				e.Headers[(i-1)/2].Value, _ = token.(string) // Each value takes the place of its name.
			}
		}
		key := keyOf(&e)
		keys = append(keys, key[:]...)
	})
	for dir := a.Path; err == nil && len(keys) > 0 && dir != "."; {
		dir = filepath.Dir(dir)
		err = durable.SyncDir(filepath.Join(r.root, dir))
	}
	return keys, err
}

// readLines visits up to n lines of a file from an offset on, and syncs it. A missing file has none.
func readLines(path string, at int64, n int, visit func(line []byte)) error {
	f, info, err := openPlain(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(io.NewSectionReader(f, at, max(info.Size()-at, 0)))
	for lines.Buffer(nil, math.MaxInt32); n > 0 && lines.Scan(); n-- {
		visit(lines.Bytes())
	}
	return errors.Join(lines.Err(), f.Sync())
}

// has reports whether the bulletin's line was written before the sink was opened.
func (r *recent) has(e *plugins.Envelope) bool {
	if len(r.earlier) == 0 {
		return false
	}
	_, found := slices.BinarySearchFunc(r.earlier, keyOf(e), compareKeys)
	return found
}

// begin returns once it is on the disk where these lines will go.
func (r *recent) begin(additions []*addition) error {
	if r.keys >= journalKeys || time.Since(r.since) > journalAge {
		if err := os.Rename(r.path, r.path+olderSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if r.replaced {
			r.earlier = nil
		}
		r.keys, r.since, r.replaced = 0, time.Now(), true
	}
	return r.save(journalEntry{Begun: additions}, true)
}

// finish saves the keys of lines that are synced. That needs a sync of its own only if a file is about to be put aside.
func (r *recent) finish(additions []*addition) error {
	var keys []byte
	for _, a := range additions {
		for _, e := range a.waiting[:a.Lines] {
			key := keyOf(e)
			keys = append(keys, key[:]...)
		}
		r.keys += a.Lines
	}
	return r.save(journalEntry{Keys: keys}, slices.ContainsFunc(additions, func(a *addition) bool { return a.full }))
}

func (r *recent) save(entry journalEntry, sync bool) error {
	f, size, err := openLines(r.path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err = json.NewEncoder(f).Encode(entry); err == nil && sync {
		err = f.Sync()
	}
	if err == nil && size == 0 {
		err = durable.SyncDir(r.root)
	}
	return err
}
