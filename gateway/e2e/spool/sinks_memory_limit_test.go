//go:build servers && root

package spool

import (
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestLargeFilesToBrokersAndFoldersFitUnderAMemoryLimit(t *testing.T) {
	vhost := rig.SharedRabbit(t).NewVhost(t)
	for name, sink := range map[string]func(string) string{
		"amqp":  func(name string) string { return rig.AMQPSink(name, vhost.URL()) },
		"files": fileSink(""),
		"lines": fileSink(`format = "jsonl"`),
	} {
		t.Run(name, func(t *testing.T) {
			d, _ := largeFiles(t, 10, sink)
			d.LimitMemory(256 << 20)
			deliverWithin(t, d, 10, 96)
		})
	}
}
