package bulletin_test

import (
	"strings"
	"testing"

	"stationgate/plugins/bulletin"
)

func BenchmarkCut(b *testing.B) {
	values := strings.Repeat("AAA5,+104,ADB,030,", 26)
	for _, c := range []struct {
		s           bulletin.Settings
		start, item string
	}{
		{cma, "", sealed("BG,57494,01,YTMP,000,20260314120000,001,052,00,"+values+"0") + "\r\n"},
		{gts, "", transmitted("SMCI01 BABJ 140600", strings.Repeat("57494 11111 22222 33333 44444 55555 66666=\r\r\n", 10))},
		{bufr, "", bufrMessage(0, values)},
		{toa5, tableHeader, row("2026-03-14 12:00:00", 1)},
		{lines, "", values + "\r\n"},
		{stxEtx, "", "\x02" + values + "\x03"},
	} {
		b.Run(c.s.Format, func(b *testing.B) {
			cutter, err := c.s.NewCutter(file)
			if err != nil {
				b.Fatal(err)
			}
			emit := func(p bulletin.Piece) {
				if p.Bulletin.Fault != "" {
					b.Fatal(p.Bulletin.Fault)
				}
			}
			cutter.Feed([]byte(c.start), emit)
			data := []byte(strings.Repeat(c.item, 1000))
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				cutter.Feed(data, emit)
			}
		})
	}
}
