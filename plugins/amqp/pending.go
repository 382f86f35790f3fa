package amqp

import (
	"context"
	"sync/atomic"

	"stationgate/plugins"
)

// maxPending is how many bytes of messages may wait for the spool before reading stops. RabbitMQ's prefetch
// counts only messages, and a few thousand large ones would fill the memory.
const maxPending = 16 << 20

// pending counts the bytes of the messages that have been read and are not yet synced.
type pending struct {
	bytes atomic.Int64
	freed chan struct{} // has room for one
}

func (p *pending) free(bytes int) {
	p.bytes.Add(-int64(bytes))
	plugins.Wake(p.freed)
}

// waitForRoom returns once more may be read, or ctx has ended.
func (p *pending) waitForRoom(ctx context.Context) {
	for p.bytes.Load() > maxPending {
		select {
		case <-p.freed:
		case <-ctx.Done():
			return
		}
	}
}
