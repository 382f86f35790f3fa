// Package bundle packs many bulletins into one message, and unpacks them again. What they have in common
// is said once, what can be computed is left out, and the rest is compressed together.
//
// docs/bundles.md specifies the format. Every later release must read what this one writes.
package bundle

import (
	"bytes"
	"hash/crc32"

	"stationgate/gateway/envelope"
	"stationgate/plugins"
)

const (
	magic, version = "SGB", 1

	// MaxCount is the most bulletins in a bundle.
	MaxCount = 4096
	// MaxUnpacked limits a bundle's content once it is decompressed, and also the total size of its bulletins.
	MaxUnpacked = 16 << 20
	// pairCost is what a pair of name and value counts for in MaxUnpacked, beside its text.
	pairCost = 32
	// asItIs starts the name of a pair that is a header of that name, and no aux frame.
	asItIs = "="
)

// Each bulletin's row starts with flags. The lowest ones are these, and one for each of its texts follows.
const (
	hasID = 1 << iota
	newPriority
	newLifetime
	newAux
	firstNewText

	textCount = 13
	allFlags  = firstNewText<<textCount - 1
)

// Bulletin is one bulletin of a bundle.
type Bulletin struct {
	envelope.Sealed
	Ticket uint64
}

// Is reports whether a message's body starts as a bundle does, of any version.
func Is(body []byte) bool {
	return len(body) > len(magic) && bytes.HasPrefix(body, []byte(magic)) && body[len(magic)] < '\t'
}

// texts returns the labels that are text, in the order of their flags.
func texts(s *envelope.Sealed) [textCount]*string {
	return [...]*string{
		&s.Kind, &s.Type, &s.Station, &s.Level, &s.Sender, &s.Province, &s.Receiver,
		&s.Input, &s.State, &s.Correction, &s.Filename, &s.Path, &s.DataID,
	}
}

// Size is what a bulletin counts for in MaxUnpacked: its body and its labels.
func Size(s *envelope.Sealed) int {
	size := len(s.Body) + pairsSize(s.Aux)
	for _, text := range texts(s) {
		size += len(*text)
	}
	return size
}

func pairsSize(pairs []plugins.Header) (size int) {
	for _, pair := range pairs {
		size += pairCost + len(pair.Name) + len(pair.Value)
	}
	return size
}

// check returns the value that ends a bundle. It covers the MD5 sums that the bulletins were given when they were
// accepted, which do not travel. So a reader finds any change to a body since then.
func check(packed, sums []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(packed), crc32.IEEETable, sums)
}
