package bulletin_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

var file = bulletin.Source{Time: time.Date(2026, 3, 15, 12, 0, 0, 0, time.UTC)}

// cutAt cuts data that arrives in parts of the given sizes, over and over, and joins runs of filler.
func cutAt(t testing.TB, s bulletin.Settings, src bulletin.Source, data []byte, sizes ...int) (pieces []bulletin.Piece) {
	t.Helper()
	c, err := s.NewCutter(src)
	if err != nil {
		t.Fatal(err)
	}
	var stream []byte
	emit := func(p bulletin.Piece) {
		if stream = append(stream, p.Raw...); p.End != int64(len(stream)) || len(p.Raw) == 0 {
			t.Fatalf("a piece of %d bytes ends at %d, after %d bytes", len(p.Raw), p.End, len(stream))
		}
		p.Raw, p.Bulletin.Body = nil, bytes.Clone(p.Bulletin.Body)
		if n := len(pieces); p.Class == bulletin.Filler {
			if p.Bulletin.Body = nil; n > 0 && pieces[n-1].Class == bulletin.Filler {
				pieces = pieces[:n-1]
			}
		}
		pieces = append(pieces, p)
	}
	for i, fed := 0, 0; fed < len(data); i++ {
		n := len(data) - fed
		if len(sizes) > 0 {
			n = min(n, sizes[i%len(sizes)])
		}
		c.Feed(data[fed:fed+n], emit)
		if fed += n; src.Limit > 0 && fed-len(stream) > src.Limit+256 {
			t.Fatalf("%d bytes are kept waiting, with a limit of %d", fed-len(stream), src.Limit)
		}
	}
	if c.Finish(emit); !bytes.Equal(stream, data) {
		t.Fatalf("the pieces add up to %q, not %q", stream, data)
	}
	return pieces
}

// frames returns the bulletins in data, having checked that they do not depend on how it is split.
func frames(t testing.TB, s bulletin.Settings, src bulletin.Source, data string) (found []plugins.Bulletin) {
	t.Helper()
	whole := cutAt(t, s, src, []byte(data))
	samePieces(t, whole, cutAt(t, s, src, []byte(data), 1))
	for _, p := range whole {
		if p.Class == bulletin.Frame {
			found = append(found, p.Bulletin)
		}
	}
	return found
}

func samePieces(t testing.TB, a, b []bulletin.Piece) {
	t.Helper()
	for i := range max(len(a), len(b)) {
		if i >= min(len(a), len(b)) {
			t.Fatalf("%d pieces at once, %d when split", len(a), len(b))
		}
		if !reflect.DeepEqual(a[i], b[i]) {
			t.Fatalf("piece %d at once: %+v %q\nwhen split: %+v %q", i, a[i], a[i].Bulletin.Body, b[i], b[i].Bulletin.Body)
		}
	}
}

// describe gives "kind station time device interval correction", or "held: " and the fault.
func describe(b plugins.Bulletin) string {
	if b.Fault != "" {
		return "held: " + b.Fault
	}
	f := []string{b.Kind, b.Station, "", b.Device, "", b.Correction}
	if !b.Observed.IsZero() {
		f[2] = b.Observed.UTC().Format("2006-01-02T15:04")
	}
	if b.Interval > 0 {
		f[4] = b.Interval.String()
	}
	return strings.Join(slices.DeleteFunc(f, func(s string) bool { return s == "" }), " ")
}

// expect compares descriptions; that of a held bulletin only has to start as wanted.
func expect(t *testing.T, got []plugins.Bulletin, want ...string) {
	t.Helper()
	var described []string
	for _, b := range got {
		described = append(described, describe(b))
	}
	if !slices.EqualFunc(described, want, func(g, w string) bool { return g == w || strings.HasPrefix(w, "held") && strings.HasPrefix(g, w) }) {
		t.Fatalf("got\n\t%s\nwant\n\t%s", strings.Join(described, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func expectBodies(t *testing.T, got []plugins.Bulletin, want ...string) {
	t.Helper()
	var bodies []string
	for _, b := range got {
		bodies = append(bodies, string(b.Body))
	}
	if !slices.Equal(bodies, want) {
		t.Fatalf("got bodies %q, want %q", bodies, want)
	}
}

func sum(s string) (n int) {
	for _, b := range []byte(s) {
		n += int(b)
	}
	return n
}

// sealed closes a BG or DATADICK frame.
func sealed(fields string) string { return fmt.Sprintf("%s,%04d,ED", fields, sum(fields+",")%10000) }

func minuteFrame(stamp string) string {
	return sealed("BG,57494,01,YTMP,000," + stamp + ",001,001,01,AAA,0123,0,z,0")
}

// bufrMessage returns an edition 4 message of 2026-03-14 06:30:00.
func bufrMessage(update byte, data string) string {
	section := []byte{0, 0, 22, 0, 0, 38, 0, 0, update, 0, 0, 0, 0, 30, 0, 2026 >> 8, 2026 & 255, 3, 14, 6, 30, 0}
	n := 8 + len(section) + len(data) + 4
	return "BUFR" + string([]byte{byte(n >> 16), byte(n >> 8), byte(n), 4}) + string(section) + data + "7777"
}

const tableHeader = `"TOA5","Hill","CR1000","1","OS","CPU:hill.CR1","7","Minute"` + "\r\n" +
	`"TIMESTAMP","RECORD","AirT"` + "\r\n" + `"TS","RN","Deg C"` + "\r\n" + `"","","Avg"` + "\r\n"

func row(stamp string, record int) string { return fmt.Sprintf("%q,%d,4.5\r\n", stamp, record) }
