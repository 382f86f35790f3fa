package ingest

import (
	"slices"

	"stationgate/gateway/envelope"
	"stationgate/gateway/gaps"
)

// Takes reports whether a sink is owed the bulletins of a series.
func (r *Routes) Takes(sink string, id gaps.ID) bool {
	typical := envelope.Sealed{Kind: id.Kind, Labels: envelope.Labels{Type: r.Config.Kinds[id.Kind].Type, Station: id.Station, Input: id.Input}}
	return slices.Contains(r.SinksFor(nil, &typical, ""), sink)
}
