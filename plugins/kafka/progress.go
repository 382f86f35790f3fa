package kafka

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/plugins"
)

// progressTime is how often the progress is saved in the spool.
const progressTime = time.Minute

// progress knows the next offset to read in each partition, and so finds records that were deleted unread, which
// the client passes over in silence. It is kept in the spool too, because Kafka forgets the position of a group
// that has been away for a week, which by default is just when its records begin to be deleted.
type progress struct {
	prefix  string // of its keys in the spool
	savedAt time.Time

	mu      sync.Mutex
	next    map[string]int64 // by partitionKey
	unsaved bool
}

func partitionKey(topic string, partition int32) string { return fmt.Sprint(topic, "/", partition) }

func loadProgress(intake plugins.Intake, group string) (*progress, error) {
	p := &progress{prefix: "next/" + strconv.Quote(group) + "/", next: map[string]int64{}}
	return p, intake.Positions(p.prefix, func(at plugins.Position) error {
		if offset, err := strconv.ParseInt(string(at.Value), 10, 64); err == nil {
			p.next[strings.TrimPrefix(at.Key, p.prefix)] = offset
		}
		return nil
	})
}

// assigned takes in the group's positions, where it has any, since another member may have read on.
func (p *progress) assigned(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for topic, partitions := range offsets {
		for partition, offset := range partitions {
			if at := offset.EpochOffset().Offset; at >= 0 {
				p.next[partitionKey(topic, partition)], p.unsaved = at, true
			}
		}
	}
	return offsets, nil
}

// advance moves past the records of a fetch, and returns how many before them were deleted unread. A gap above
// the start of the log is no loss: compaction and aborted transactions leave those.
func (p *progress) advance(fetched kgo.FetchTopicPartition) (deleted int64) {
	records, key := fetched.Records, partitionKey(fetched.Topic, fetched.Partition)
	if len(records) == 0 {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if next, known := p.next[key]; known {
		deleted = max(0, min(fetched.LogStartOffset, records[0].Offset)-next)
	}
	p.next[key], p.unsaved = records[len(records)-1].Offset+1, true
	return deleted
}

func (p *progress) save(ctx context.Context, intake plugins.Intake) error {
	var positions []plugins.Position
	p.mu.Lock()
	if p.unsaved {
		for key, offset := range p.next {
			positions = append(positions, plugins.Position{Key: p.prefix + key, Value: strconv.AppendInt(nil, offset, 10)})
		}
	}
	p.unsaved = false
	p.mu.Unlock()
	if len(positions) == 0 {
		return nil
	}
	p.savedAt = time.Now()
	return intake.Accept(ctx, nil, positions)
}
