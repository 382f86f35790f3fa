package ingest

import (
	"crypto/md5"

	"stationgate/gateway/envelope"
	"stationgate/spool"
)

// versions notices a file that is changed and then put back. Its first content then comes a second
// time, and is no repeat: the centre has the change, and must end on what the file now holds.
// It serves one batch.
type versions struct {
	spool    *spool.Spool
	newest   map[fileName][md5.Size]byte // the checksum of each file's newest version
	searched map[searchKey]bool
}

// fileName is what the versions of one file have in common.
type fileName struct {
	input, path, name string
	observed          int64
}

type searchKey struct {
	kind     string
	observed int64
}

func nameOf(s *envelope.Sealed) fileName { return fileName{s.Input, s.Path, s.Filename, s.Observed} }

// isPutBack reports whether a whole file must go up although an equal one may be stored.
func (v *versions) isPutBack(s *envelope.Sealed) bool {
	if v.newest == nil {
		v.newest, v.searched = map[fileName][md5.Size]byte{}, map[searchKey]bool{}
	}
	name := nameOf(s)
	newest, known := v.newest[name]
	if !known && v.spool.Has(s.ID, s.Observed) {
		if err := v.search(searchKey{s.Kind, s.Observed}); err != nil {
			return true // a copy is the safe mistake
		}
		newest, known = v.newest[name]
	}
	v.newest[name] = s.Sum
	return known && newest != s.Sum
}

// search learns the newest stored version of each file of one kind and time.
func (v *versions) search(key searchKey) error {
	if v.searched[key] {
		return nil
	}
	var opener envelope.Opener
	search := spool.Search{From: key.observed, To: key.observed, Kind: func(kind string) bool { return kind == key.kind }, Descending: true}
	err := v.spool.Walk(search, func(it spool.Item, _ spool.Standing) error {
		s, err := opener.Open(it.Record())
		// What a sink refused, or was never sent, did not replace anything at the centre.
		if _, known := v.newest[nameOf(&s)]; err == nil && !known && s.Held == "" {
			v.newest[nameOf(&s)] = s.Sum
		}
		return err
	})
	v.searched[key] = err == nil
	return err
}
