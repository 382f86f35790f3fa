package kafka

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/plugins"
)

// replicaWatch raises the alarm replicas:TOPIC while the broker cannot copy a topic's records to enough nodes.
// The client tries such records again in silence, and tells only its logger why. So this is that logger.
type replicaWatch struct {
	monitor plugins.Monitor
	mu      sync.Mutex
	short   map[string][]string // by topic, the partitions in trouble
}

// The client sums up a reply as in "obs[0{7=>9}, 1{retrying@-1,2(NOT_ENOUGH_REPLICAS: text)}], other[...]".
var outcomes = regexp.MustCompile(`(?:([\w.-]+)\[)?(\d+)\{(?:(\d)|(?:retrying|err)@[^(]*\((\w+))?`)

func (*replicaWatch) Level() kgo.LogLevel { return kgo.LogLevelDebug }

func (w *replicaWatch) Log(_ kgo.LogLevel, message string, pairs ...any) {
	if message != "produced" || len(pairs) == 0 {
		return
	}
	summary, _ := pairs[len(pairs)-1].(string)
	w.mu.Lock()
	defer w.mu.Unlock()
	var topic string
	for _, match := range outcomes.FindAllStringSubmatch(summary, -1) {
		if match[1] != "" {
			topic = match[1]
		}
		partition, stored, code := match[2], match[3] != "", match[4]
		short, seen := w.short[topic]
		switch others := slices.DeleteFunc(slices.Clone(short), func(p string) bool { return p == partition }); {
		case strings.HasPrefix(code, kerr.NotEnoughReplicas.Message) || code == kerr.RequestTimedOut.Message:
			w.short[topic] = append(others, partition)
			w.monitor.Alarm("replicas:"+topic, fmt.Sprintf("topic %s is short of in-sync replicas: the broker says %s", topic, code),
				"start the cluster's stopped nodes; the topic's min.insync.replicas says how many it needs")
		case stored:
			// The first success also clears the alarm of an earlier connection.
			if w.short[topic] = others; len(others) == 0 && (len(short) > 0 || !seen) {
				w.monitor.Clear("replicas:" + topic)
			}
		}
	}
}
