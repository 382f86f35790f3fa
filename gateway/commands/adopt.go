package commands

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Adopt takes in the journal of another spool, whose keys scan visits. Its commands that lack a
// result are reported as unknown, since that spool may keep its copy, and none of its commands can
// run here. Adopting a journal again changes nothing.
func (x *Executor) Adopt(scan func(prefix string, visit func(key string, value []byte) error) error) error {
	x.taking.Lock()
	defer x.taking.Unlock()
	other, err := openJournal(scanOnly{x.host, scan}, x.log)
	if err == nil {
		err = x.journal.adopt(other)
	}
	if err != nil {
		return fmt.Errorf("take over the command journal: %w", err)
	}
	select {
	case x.wake <- struct{}{}:
	default:
	}
	return nil
}

// scanOnly is a Host that reads another spool.
type scanOnly struct {
	Host
	scan func(prefix string, visit func(key string, value []byte) error) error
}

func (s scanOnly) Scan(prefix string, visit func(key string, value []byte) error) error {
	return s.scan(prefix, visit)
}

// adopt adds the other journal's records and fingerprints in one commit.
func (j *journal) adopt(other *journal) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	changes, err := j.withFingerprintsOf(other)
	if err != nil {
		return err
	}
	records, last := slices.Clone(j.records), j.last
	for _, r := range other.records {
		known, err := j.knows(r.UUID)
		if err != nil {
			return err
		}
		if r.TakenAge = j.host.Age(); r.open() { // each spool has its own clock
			r.State = Running
		}
		at := slices.IndexFunc(records, func(own record) bool { return own.open() && strings.EqualFold(own.UUID, r.UUID) })
		switch {
		case at >= 0: // it was sent to both, and may have run there
			r.Seq = records[at].Seq
			records[at] = r
		case known:
			continue
		default:
			last++
			r.Seq = last
			records = append(records, r)
		}
		if changes[r.key()], err = json.Marshal(r); err != nil {
			return err
		}
	}
	if len(changes) == 0 {
		return nil
	}
	if err := j.host.Commit(changes, nil); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.records, j.last = records, last
	return nil
}

// withFingerprintsOf returns the changes that add the other journal's fingerprints to the lists of j.
func (j *journal) withFingerprintsOf(other *journal) (map[string][]byte, error) {
	lists := map[string][]byte{}
	add := func(key string, value []byte) error {
		for fingerprint := range slices.Chunk(value, fingerprintSize) {
			if !bytes.Contains(lists[key], fingerprint) {
				lists[key] = append(lists[key], fingerprint...)
			}
		}
		return nil
	}
	if err := other.host.Scan("seen/", add); err != nil || len(lists) == 0 {
		return lists, err
	}
	return lists, j.host.Scan("seen/", add)
}
