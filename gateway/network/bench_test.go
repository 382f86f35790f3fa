package network

import (
	"fmt"
	"testing"
	"time"

	"stationgate/gateway/envelope"
	"stationgate/plugins"
)

// BenchmarkRecord gives the ledger's cost for each bulletin, folds included, with 5,000 stations that send in turn.
func BenchmarkRecord(b *testing.B) {
	store, batch := NewMemory(), make([]envelope.Sealed, 5000)
	l, err := Open(store, func() time.Duration { return 0 })
	for i := range batch {
		id := fmt.Sprint(10000 + i)
		batch[i] = envelope.Sealed{Kind: plugins.SurfaceMinute, Observed: time.Now().Unix() - horizon, Labels: envelope.Labels{Type: minuteType, Station: id, Sender: id, Province: "BCWH"}}
	}
	for n := 0; b.Loop() && err == nil; n++ {
		part := batch[n%10*500:][:500]
		for i := range part {
			part[i].Observed += 60
		}
		err = l.Record("in", part, store.Set)
	}
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*500), "ns/bulletin")
}
