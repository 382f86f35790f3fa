package gateway

import (
	"context"
	"encoding/json"
	"time"

	"stationgate/gateway/commands"
	"stationgate/gateway/gaps"
	"stationgate/gateway/health"
	"stationgate/gateway/stored"
	"stationgate/spool"
)

// commandHost implements commands.Host, by passing each call to the part that does the work.
type commandHost struct {
	spool.Scope
	*parts
	spool  *spool.Spool
	health *health.Health
	store  *stored.Store
	ledger *gaps.Ledger
}

func (h commandHost) Age() time.Duration { return h.spool.Age() }

func (h commandHost) StatusJSON() ([]byte, error) { return json.Marshal(h.health.Status()) }

func (h commandHost) Resend(ctx context.Context, from, to time.Time, kinds []string, sink string) (int, error) {
	resent, err := h.store.Resend(ctx, stored.Selection{From: from, To: to, Kinds: kinds, Sink: sink}, "")
	return resent.Queued, err
}

func (h commandHost) Backfill(input string, from, to time.Time, kinds []string) (int, error) {
	return h.ledger.Ask(input, from, to, kinds)
}

func (h commandHost) Commit(changes map[string][]byte, result *commands.Result) error {
	return h.writer.CommitResult(changes, result)
}
