package ingest

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"stationgate/plugins"
	"stationgate/spool"
)

// showOutcomes tells the input's watchers what became of bulletins that were committed as these records.
func (in *Input) showOutcomes(bulletins []plugins.Bulletin, records []spool.Record) {
	if !in.Tap.Watched() {
		return
	}
	for i := range min(len(bulletins), len(records)) {
		b, record := &bulletins[i], &records[i]
		what := fmt.Sprintf("%s, %d B", strings.TrimSpace(cmp.Or(b.Kind, plugins.Other)+" "+cmp.Or(b.Filename, b.Device)), len(b.Body))
		if !b.Observed.IsZero() {
			what += ", observed " + b.Observed.UTC().Format(time.RFC3339)
		}
		switch {
		case record.Repeat:
			in.Tap.Note("a repeat, not sent again: " + what)
		case record.Sinks[0] == spool.Held:
			in.Tap.Note("held: " + what + ": " + cmp.Or(b.Fault, "`stationgate list --held` says why"))
		default:
			in.Tap.Note("accepted for " + strings.Join(record.Sinks, ", ") + ": " + what)
		}
	}
}
