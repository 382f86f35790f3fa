//go:build bench

package kafka_test

import (
	"slices"
	"sync"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins/plugintest"
)

// BenchmarkSend times the sink alone, without the spool, against a real broker.
func BenchmarkSend(b *testing.B) {
	k := rig.StartKafka(b, rig.KafkaOptions{Tuned: true})
	k.CreateTopic(b, "bench", 6)
	env, _ := plugintest.NewEnv()
	sink, err := newConfig(k.Addr, "bench").Open(b.Context(), env)
	rig.Must(b, err)
	defer sink.Close()
	ctx := b.Context()
	for name, size := range map[string]int{"lone": 1, "bulk": 8192} {
		envelopes := plugintest.Envelopes(size)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			var answered sync.WaitGroup
			answer := func(_ int, err error) {
				if err != nil {
					b.Error(err)
				}
				answered.Done()
			}
			for b.Loop() {
				answered.Add(size)
				for batch := range slices.Chunk(envelopes, 2048) {
					rig.Must(b, sink.Send(ctx, batch, answer))
				}
				answered.Wait()
			}
			b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
