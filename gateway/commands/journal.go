package commands

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"stationgate/gateway/config"
)

// The states of a command. All but the first two are final, and are a result's TaskState.
const (
	Waiting = "waiting"
	Running = "running" // marked: it may have been written

	Done    = "done"
	Failed  = "failed"
	Refused = "refused"
	Expired = "expired"
	Unknown = "unknown"
)

const (
	maxEntries   = 1000
	keepEntries  = 90 * 24 * time.Hour
	maxKeptReply = 512 // the result itself has all of it

	entryPrefix     = "entry/"
	fingerprintSize = 8
)

// Entry says who asked for what, when, and what came of it.
type Entry struct {
	UUID     string    `json:"uuid"`
	Line     string    `json:"line"`
	Who      string    `json:"who"`
	Sink     string    `json:"sink,omitempty"` // that brought it; empty for a local one
	Station  string    `json:"station"`
	Input    string    `json:"input,omitempty"`
	Sent     time.Time `json:"sent,omitzero"`
	Taken    time.Time `json:"taken"`
	Finished time.Time `json:"finished,omitzero"`
	State    string    `json:"state"`
	Reply    string    `json:"reply,omitempty"` // the device's reply, or the reason; the journal keeps its start

	Encoding    string `json:"encoding,omitempty"`     // by which a device's reply was decoded; empty for UTF-8
	ReplyBase64 string `json:"reply_base64,omitempty"` // the reply's bytes, if they are not those of Reply
}

func (e *Entry) setReply(body []byte) {
	if e.Reply, e.ReplyBase64 = config.Decode(e.Encoding, body), ""; e.Reply != string(body) {
		e.ReplyBase64 = base64.StdEncoding.EncodeToString(body)
	}
}

// record is an Entry as it is stored.
type record struct {
	Entry
	Seq      uint64        `json:"seq"`  // 0 until it is journalled
	Life     time.Duration `json:"life"` // 0 if the sender set no limit
	TakenAge time.Duration `json:"taken_age"`

	Addressed bool `json:"addressed,omitempty"` // the sender named Station; otherwise it is for the whole gateway
}

// concerns reports whether the command may act on a station's data and devices. The gateway's own station
// stands for every station that is not in station.also, such as that of a device with a wrong id.
func (r *record) concerns(cfg *config.Config, station string) bool {
	if !r.Addressed {
		return true
	}
	return station == r.Station || r.Station == cfg.Station.ID && !slices.Contains(cfg.Station.Also, station)
}

func (r *record) key() string { return fmt.Sprintf("%s%016x", entryPrefix, r.Seq) }
func (r *record) open() bool  { return r.State == Waiting || r.State == Running }

// journal keeps the newest commands whole. Of every command, however old, it also keeps a
// fingerprint: a sender may repeat a UUID with any SendTime or none, so no rule of age could
// stand in for remembering it.
type journal struct {
	host Host

	writing sync.Mutex // held across a commit, which readers must not wait for
	last    uint64     // the highest Seq
	mu      sync.Mutex
	records []record // by Seq
}

func openJournal(host Host, scan scanFunc, log *slog.Logger) (*journal, error) {
	j := &journal{host: host}
	err := scan(entryPrefix, func(key string, value []byte) error {
		var r record
		if err := json.Unmarshal(value, &r); err != nil || r.key() != key {
			log.Warn("a command's journal entry is damaged; it will not run", "key", key)
			return nil
		}
		j.records, j.last = append(j.records, r), r.Seq // Keys sort as Seq does.
		return nil
	})
	return j, err
}

// fingerprints finds the stored list that a UUID's fingerprint belongs in. There are 256 lists, so
// that a command rewrites little.
func (j *journal) fingerprints(id string) (key string, list, own []byte, err error) {
	sum := sha256.Sum256([]byte(strings.ToLower(id)))
	key = fmt.Sprintf("seen/%02x", sum[fingerprintSize])
	err = j.host.Scan(key, func(_ string, value []byte) error {
		list = bytes.Clone(value)
		return nil
	})
	return key, list, sum[:fingerprintSize], err
}

func (j *journal) knows(id string) (bool, error) {
	_, list, own, err := j.fingerprints(id)
	return bytes.Contains(list, own), err
}

// put stores a new or changed record, and the result with it.
func (j *journal) put(r record, result *Result) error {
	j.writing.Lock()
	defer j.writing.Unlock()

	changes := map[string][]byte{}
	if r.Seq == 0 {
		key, list, own, err := j.fingerprints(r.UUID)
		if err != nil {
			return fmt.Errorf("read the command journal: %w", err)
		}
		r.Seq, changes[key] = j.last+1, append(list, own...)
	}
	value, err := json.Marshal(r)
	if err != nil {
		return fmt.Errorf("journal command %s: %w", r.UUID, err)
	}
	changes[r.key()] = value
	records := slices.Clone(j.records)
	if i := slices.IndexFunc(records, func(old record) bool { return old.Seq == r.Seq }); i >= 0 {
		records[i] = r
	} else {
		records = append(records, r)
	}
	kept := j.prune(records, changes)
	if err := j.host.Commit(changes, result); err != nil {
		return fmt.Errorf("journal command %s: %w", r.UUID, err)
	}
	j.last = max(j.last, r.Seq)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.records = kept
	return nil
}

// prune takes out the finished records that are too old or too many, and notes their deletion.
func (j *journal) prune(records []record, changes map[string][]byte) []record {
	surplus, oldest := len(records)-maxEntries, j.host.Age()-keepEntries
	return slices.DeleteFunc(records, func(r record) bool {
		if r.open() || surplus <= 0 && r.TakenAge >= oldest {
			return false
		}
		surplus--
		changes[r.key()] = nil
		return true
	})
}

// next returns the oldest command without a result, and how many such there are.
func (j *journal) next() (first record, open int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for i := range j.records {
		if j.records[i].open() {
			if open++; open == 1 {
				first = j.records[i]
			}
		}
	}
	return first, open
}

// Recent returns the newest n entries of the journal, newest first. With n below 1 it returns all.
func (x *Executor) Recent(n int) []Entry {
	x.journal.mu.Lock()
	defer x.journal.mu.Unlock()
	entries := []Entry{}
	for _, r := range slices.Backward(x.journal.records) {
		if entries = append(entries, r.Entry); len(entries) == n {
			break
		}
	}
	return entries
}
