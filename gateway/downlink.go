package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"stationgate/gateway/commands"
	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
)

// commandHost is the gateway as the executor of commands sees it.
type commandHost struct {
	gateway *Gateway
	scope
}

func (h commandHost) Config() *config.Config { return h.gateway.Config() }

func (h commandHost) Age() time.Duration { return h.spool.Age() }

func (h commandHost) StatusJSON() ([]byte, error) { return json.Marshal(h.gateway.Status()) }

func (h commandHost) Resend(ctx context.Context, from, to time.Time, kinds []string, sink string) (int, error) {
	resent, err := h.gateway.Resend(ctx, Selection{From: from, To: to, Kinds: kinds, Sink: sink}, "")
	return resent.Queued, err
}

func (h commandHost) Backfill(input string, from, to time.Time, kinds []string) (int, error) {
	return h.gateway.ledger.Ask(input, from, to, kinds)
}

// Commit may use the disk's reserve, since a station whose spool is full must still answer.
func (h commandHost) Commit(changes map[string][]byte, result *commands.Result) error {
	p, plan := newParcel(), h.gateway.plan.Load()
	defer p.recycle()
	p.Urgent = true
	h.into(p.State, changes)
	if result != nil {
		b := plugins.Bulletin{Kind: plugins.Result, Station: result.Station, Body: result.Body[:min(len(result.Body), plugins.MaxBulletin)]}
		s := envelope.NewInputSealer(plan.Config, "commands").Seal(&b, time.Now())
		s.DataID, s.State, s.Held = envelope.Text(result.Command), result.State, ""
		sinks := plan.sinksFor(nil, &s, result.Sink)
		if result.Sink != "" && !slices.Contains(sinks, result.Sink) {
			sinks = append(sinks, result.Sink) // it has left the config, and stays owed like the rest of its backlog
		}
		if len(sinks) > 0 { // else it is a local command's, whose result the journal has
			p.add(&s, sinks)
		}
	}
	return h.gateway.commit(p.Batch)
}

func (h commandHost) Commander(name string) (plugins.Commander, error) {
	h.gateway.mu.Lock()
	in := h.gateway.inputs[name]
	h.gateway.mu.Unlock()
	var open plugins.Input
	if in != nil {
		in.mu.Lock()
		open = in.open
		in.mu.Unlock()
	}
	if open == nil {
		return nil, fmt.Errorf("input %s is down", name)
	}
	commander, ok := open.(plugins.Commander)
	if !ok {
		return nil, fmt.Errorf("input %s takes no commands: %w", name, plugins.ErrUnsupported)
	}
	return commander, nil
}
