package ingest

import (
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
)

// Unpack returns the bulletins of a message, with Held set on those that a receiver would hold.
type Unpack func(m *plugins.Message, now time.Time) []envelope.Sealed

// NewUnpack lets a tool that has no spool read messages as a receiver does. What it returns is for one goroutine.
func NewUnpack(cfg *config.Config) Unpack {
	u := &unpacker{receiver: envelope.NewReceiver(cfg, "")}
	return func(m *plugins.Message, now time.Time) []envelope.Sealed { return u.unpack(nil, m, now) }
}
