package stored

import (
	"context"
	"slices"

	"stationgate/gateway/envelope"
	"stationgate/gateway/ingest"
	"stationgate/spool"
)

// Relabel mends a typo in the config after the fact. It queues the chosen undelivered bulletins of this
// gateway again, under the province, station id, level, receiver and Types that it has now. formerID
// is the station id under which it accepted them, if that was the typo. Other gateways' bulletins, which
// came in an export, keep their labels.
func (s *Store) Relabel(ctx context.Context, sel Selection, formerID string) (resent Resent, err error) {
	cfg, search := s.writer.Routes().Config, sel.search()
	search.Owed, search.Pin = true, true
	if !sel.Held && !sel.Owed {
		search.Sink = nil // both what is owed and what is held
	}
	batch, moved, bytes := ingest.Batch{}, map[string][]spool.Item{}, 0
	flush := func() error {
		batch.Urgent = true // moving frees as much as it takes
		if err := s.writer.Commit(batch.Batch); err != nil {
			return err
		}
		for sink, items := range moved {
			s.spool.Settle(sink, items, spool.GivenUp)
			s.recall(sink)
		}
		resent.Queued += len(batch.Records)
		batch, moved, bytes = ingest.Batch{}, map[string][]spool.Item{}, 0
		return nil
	}
	search.Leave = flush
	err = s.walk(ctx, sel, search, func(f *found) error {
		from, to := f.Owed, f.Owed
		if _, configured := cfg.Sinks[f.HeldBy]; f.Held != "" && !configured {
			return nil // no sink here refused it, so its labels are not what holds it
		} else if f.Held != "" {
			to = []string{f.HeldBy}
		}
		if sel.Sink != "" && f.Held == "" && slices.Contains(to, sel.Sink) {
			from, to = []string{sel.Sink}, []string{sel.Sink}
		} else if sel.Sink != "" && f.HeldBy != sel.Sink {
			return nil
		}
		sealed := f.Sealed
		if !envelope.Relabel(&sealed, cfg, formerID) {
			return nil
		}
		sealed.Body = slices.Clone(sealed.Body)
		batch.Add(&sealed, to)
		for _, sink := range from {
			moved[sink] = append(moved[sink], f.Item)
		}
		if bytes += len(sealed.Body); bytes < commitBytes && len(batch.Records) < commitCount {
			return nil
		}
		return flush()
	})
	s.log.Info("bulletins relabelled", "count", resent.Queued, "sink", sel.Sink)
	return resent, err
}
