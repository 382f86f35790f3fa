package ingest

import (
	"slices"
	"time"

	"stationgate/gateway/commands"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
	"stationgate/spool"
)

// CommitResult stores changes to the command journal and, if there is one, a command's result, in one
// transaction. It may use the disk's reserve, since a station whose spool is full must still answer.
func (w *Writer) CommitResult(changes map[string][]byte, result *commands.Result) error {
	batch := Batch{Batch: spool.Batch{Urgent: true, State: w.spool.Scope(CommandsScope).AddTo(map[string][]byte{}, changes)}}
	// A receiver that is no station has no name to send a result under. The journal has it.
	if routes := w.Routes(); result != nil && routes.Config.Station.ID != "" {
		b := plugins.Bulletin{Kind: plugins.Result, Station: result.Station, Body: result.Body[:min(len(result.Body), plugins.MaxBulletin)]}
		s := envelope.NewInputSealer(routes.Config, "commands").Seal(&b, time.Now())
		s.DataID, s.State, s.Held = envelope.Text(result.Command), result.State, ""
		sinks := routes.SinksFor(nil, &s, result.Sink)
		if result.Sink != "" && !slices.Contains(sinks, result.Sink) {
			sinks = append(sinks, result.Sink) // it has left the config, and stays owed like the rest of its backlog
		}
		if len(sinks) > 0 { // otherwise the command was a local one, and the journal has its result
			batch.Add(&s, sinks)
		}
	}
	return w.Commit(batch.Batch)
}
