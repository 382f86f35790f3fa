package bulletin

import (
	"hash/crc32"
	"slices"
	"strconv"
)

// equalRows tells apart rows of one file that have the same time and text, such as three tips of a rain
// gauge in one minute. It counts the copies of each recent row, so a row keeps its number when the file is
// read again with other rows before it. Of older rows it remembers only the range of their times.
type equalRows struct {
	Latest    []rowCount `json:"latest"`
	Forgotten *[2]int64  `json:"forgotten,omitempty"` // the first and last time of the rows that left Latest
}

// rowCount is a row's time, its checksum and how often it has come. Rows that share a checksum by
// chance share a count, which still gives each of them a number of its own.
type rowCount [3]int64

const (
	fewRows  = 8   // how many rows are remembered, whatever their times
	mostRows = 256 // how many are remembered if they all have the same time
)

// number returns a text that no equal row before this one was given. It is empty for a row that is
// surely the first, and holds the row's offset where an equal one may have been forgotten.
func (e *equalRows) number(body []byte, time, offset int64) string {
	sum := int64(crc32.ChecksumIEEE(body))
	for i := range e.Latest {
		if row := &e.Latest[i]; row[0] == time && row[1] == sum {
			row[2]++
			return "#" + strconv.FormatInt(row[2], 10)
		}
	}
	if e.Forgotten != nil && e.Forgotten[0] <= time && time <= e.Forgotten[1] {
		return "@" + strconv.FormatInt(offset, 10)
	}
	old := 0
	for ; len(e.Latest)-old >= mostRows || len(e.Latest)-old >= fewRows && e.Latest[old][0] != time; old++ {
		t := e.Latest[old][0]
		if e.Forgotten == nil {
			e.Forgotten = &[2]int64{t, t}
		}
		*e.Forgotten = [2]int64{min(e.Forgotten[0], t), max(e.Forgotten[1], t)}
	}
	e.Latest = append(slices.Delete(e.Latest, 0, old), rowCount{time, sum, 1})
	return ""
}
