package gateway

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"stationgate/gateway/admin"
	"stationgate/gateway/commands"
	"stationgate/gateway/gaps"
	"stationgate/gateway/stored"
	"stationgate/spool"
)

// commandHost implements commands.Host, by passing each call to the part that does the work.
type commandHost struct {
	spool.Scope
	*parts
	spool  *spool.Spool
	admin  func() *admin.Server
	store  *stored.Store
	ledger *gaps.Ledger
}

func (h commandHost) Age() time.Duration { return h.spool.Age() }

func (h commandHost) StatusJSON() ([]byte, error) { return json.Marshal(h.admin().Report()) }

func (h commandHost) StationsOf(input string) (stations []string) {
	for _, series := range h.ledger.Followed(input) {
		stations = append(stations, series.Station)
	}
	slices.Sort(stations)
	return slices.Compact(stations)
}

func (h commandHost) Resend(ctx context.Context, r commands.Range, sink string) (found, queued int, err error) {
	resent, err := h.store.Resend(ctx, stored.Selection{From: r.From, To: r.To, Kinds: r.Kinds, HasStation: r.HasStation, Sink: sink}, "")
	return resent.Found, resent.Queued, err
}

func (h commandHost) Backfill(r commands.Range, input string) (int, error) {
	return h.ledger.Ask(input, r.From, r.To, seriesIn(r, input))
}

func (h commandHost) Slots(r commands.Range, input string) (live, backfilled int) {
	// Maps gives the last 31 days of a range, which must not all lie in the future.
	to := slices.MinFunc([]time.Time{r.To, time.Now().Add(24 * time.Hour)}, time.Time.Compare)
	all, _ := h.ledger.Maps(r.From, to) // a range in the future has no slots
	fits := seriesIn(r, input)
	for _, m := range all {
		if fits(m.ID) {
			live += strings.Count(m.Slots, string(gaps.Live))
			backfilled += strings.Count(m.Slots, string(gaps.Backfilled))
		}
	}
	return live, backfilled
}

// seriesIn returns a test for the series that a range covers, at one input or, if that is empty, at all.
func seriesIn(r commands.Range, input string) func(gaps.ID) bool {
	return func(id gaps.ID) bool {
		return (input == "" || id.Input == input) && r.HasStation(id.Station) && stored.Selection{Kinds: r.Kinds}.HasKind(id.Kind)
	}
}

func (h commandHost) Commit(changes map[string][]byte, result *commands.Result) error {
	return h.writer.CommitResult(changes, result)
}
