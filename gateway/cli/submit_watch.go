package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
	"stationgate/gateway/health"
	"stationgate/gateway/stored"
	"stationgate/plugins"
)

// How long submit waits for the sinks' answers. Whoever carried an export has yet to learn whether the trip was in vain.
const (
	watchExport = 5 * time.Second
	watchFiles  = 500 * time.Millisecond
)

// watchDelivery waits a moment for the sinks to answer for what submit took, and says so if one refuses it.
// It is silent if the daemon cannot be asked, since the bulletins are accepted all the same.
func watchDelivery(cmd *cobra.Command, client *admin.Client, taken admin.Extent, carried bool) (refused bool) {
	if len(taken.Stations) == 0 {
		return false
	}
	limit, start := watchFiles, time.Now()
	if carried {
		limit = watchExport
	}
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		status, err := client.Status(cmd.Context())
		if err != nil {
			return false
		}
		taken.Stations[status.Station] = taken.Stations[status.Station] || taken.Stations[""] // A file need not name its station.
		if refusal := findRefusal(cmd, client, status, taken); refusal != "" {
			say(cmd, "But %s", printable(refusal))
			if carried {
				say(cmd, "Keep the export, and drop nothing at its station. If it is another station's, hand it in at the centre's receiver.")
			}
			return true
		}
		owes := func(sink health.SinkStatus) bool { return sink.Backlog > 0 && sink.Oldest.Before(start) }
		// A sink that sends nothing, as when it is down or waits to be fetched from, has no answer to give.
		mayAnswer := func(sink health.SinkStatus) bool {
			return owes(sink) && (sink.InFlight > 0 || sink.Up && time.Since(start) < limit/5)
		}
		if slices.ContainsFunc(status.Sinks, mayAnswer) && time.Since(start) < limit && plugins.Sleep(cmd.Context(), pause) {
			continue
		}
		if i := slices.IndexFunc(status.Sinks, owes); i >= 0 && carried {
			say(cmd, "Sink %s has not confirmed them all yet. Keep the export until `stationgate status` shows nothing waiting or held.", status.Sinks[i].Name)
		}
		return false
	}
}

// findRefusal describes a sink's refusal of bulletins within the extent, or returns nothing.
func findRefusal(cmd *cobra.Command, client *admin.Client, status admin.Report, taken admin.Extent) (refusal string) {
	for _, alarm := range status.Alarms {
		if !strings.HasPrefix(alarm.ID, "refused:") {
			continue
		}
		for station := range taken.Stations {
			// The alarm names one station, and counts any others.
			if station != "" && taken.Stations[station] && strings.Contains(alarm.Problem, " "+station+" ") || strings.Contains(alarm.Problem, " other station") {
				return fmt.Sprintf("%s is refusing bulletins, which stay owed to it: %s", alarm.Source, alarm.Problem)
			}
		}
	}
	if status.Spool.Held == 0 {
		return ""
	}
	// The error is either the one that ends the search, or one of a daemon that cannot be asked.
	_ = client.List(cmd.Context(), stored.Selection{Held: true, From: taken.From, To: taken.To}, func(line []byte) error {
		var row admin.Row
		if err := json.Unmarshal(line, &row); err != nil || !taken.Stations[row.Station] {
			return err
		}
		if !slices.ContainsFunc(status.Sinks, func(sink health.SinkStatus) bool { return sink.Name == row.HeldBy }) {
			return nil
		}
		refusal = fmt.Sprintf("sink %s is refusing bulletins of %s, which are now held: %s", row.HeldBy, row.Station, row.Held)
		return errors.New("found")
	})
	return refusal
}
