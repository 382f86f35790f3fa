package network

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"time"

	"stationgate/gateway/report"
	"stationgate/plugins"
	"stationgate/spool/wire"
)

// entry is what the journal has of one commit.
type entry struct {
	number   int64
	input    string
	at       int64         // Unix seconds
	listened time.Duration // the input's, then
	arrivals []arrival
}

// arrival is what the ledger needs of one bulletin.
type arrival struct {
	station, province, level, kind, typ, device string
	sender                                      string // if it is another station
	body                                        string // of a report

	observed int64 // Unix seconds; negative if it fills no slot
	delay    int64 // in minutes, rounded up

	report *report.Report
}

func (a *arrival) texts() [8]*string {
	return [...]*string{&a.station, &a.province, &a.level, &a.kind, &a.typ, &a.device, &a.sender, &a.body}
}

func journalKey(number int64) string { return fmt.Sprintf("%s%016x", journalPrefix, number) }

// encode writes of each arrival only the texts in which it differs from the one before, after a bit for each.
func (e *entry) encode() []byte {
	p := wire.AppendString(make([]byte, 0, 64+24*len(e.arrivals)), e.input)
	p = binary.AppendVarint(binary.AppendVarint(p, e.at), int64(e.listened))
	before := new(arrival)
	for i := range e.arrivals {
		a, bits, was := &e.arrivals[i], len(p), before.texts()
		p = append(p, 0)
		for j, text := range a.texts() {
			if *text != *was[j] {
				p[bits] |= 1 << j
				p = wire.AppendString(p, *text)
			}
		}
		p, before = binary.AppendVarint(binary.AppendVarint(p, a.observed-before.observed), a.delay), a
	}
	return p
}

func decodeEntry(key string, p []byte) *entry {
	r := wire.Reader{Rest: p}
	e := &entry{input: r.Text(), at: r.Int(), listened: time.Duration(r.Int())}
	e.number, _ = strconv.ParseInt(key[len(journalPrefix):], 16, 64) // With 0, no station takes it.
	for a := (arrival{}); len(r.Rest) > 0; {
		bits := r.Next(1)[0]
		for j, text := range a.texts() {
			if bits&(1<<j) != 0 {
				*text = r.Text()
			}
		}
		a.observed, a.delay, a.report = a.observed+r.Int(), r.Int(), nil
		if a.kind == plugins.Report {
			a.report, _ = report.Parse([]byte(a.body)) // It was read once before it was stored.
		}
		e.arrivals = append(e.arrivals, a)
	}
	return e
}
