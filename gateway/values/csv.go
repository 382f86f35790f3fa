package values

import (
	"context"
	"encoding/csv"
	"errors"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/google/uuid"

	"stationgate/gateway/spreadsheet"
	"stationgate/spool"
)

// WriteCSV writes a row for each value that was observed in a range, in the order in which the bulletins
// were accepted. Both ends are included, and a zero time leaves that end open.
func (r *Reader) WriteCSV(ctx context.Context, w io.Writer, q Query, from, to time.Time) error {
	c := newChooser(r.Config(), q)
	search := c.search(from.Unix(), math.MaxInt64)
	if !to.IsZero() {
		search.To = to.Unix()
	}
	out := csv.NewWriter(w)
	err := out.Write([]string{"time", "station", "input", "device", "kind", "code", "name", "value", "unit", "quality", "raw"})
	if err != nil {
		return err
	}
	seen := map[uuid.UUID]struct{}{} // Holding or resending a bulletin stores it again.
	err = r.Spool.Walk(search, func(item spool.Item, _ spool.Standing) error {
		b, from, chosen := c.open(item)
		if _, again := seen[b.UUID]; !chosen || again {
			return ctx.Err()
		}
		text := spreadsheet.Text
		row := []string{time.Unix(b.Observed, 0).UTC().Format(time.RFC3339), text(from.Station), text(from.Input), text(from.Device), text(from.Kind)}
		shared := len(row)
		for i, v := range c.decode(&b) {
			if i == 0 {
				seen[b.UUID] = struct{}{}
			}
			value := text(v.Text)
			if !math.IsNaN(v.Number) {
				value = Format(v.Number)
			}
			row = append(row[:shared], text(v.Code), text(v.Name), value, text(v.Unit), text(v.Quality), strconv.FormatBool(v.Raw))
			if err := out.Write(row); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
	out.Flush()
	return errors.Join(err, out.Error())
}
