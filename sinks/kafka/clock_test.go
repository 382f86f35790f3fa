package kafka

import (
	"context"
	"testing"
	"time"

	"stationgate/plugins"
)

// AskLeader lets the tests with a real broker try the way that a user without rights to the cluster learns the time.
func AskLeader(ctx context.Context, s plugins.Sink, topic string) (time.Time, error) {
	return s.(*sink).askLeader(ctx, topic)
}

func TestAClockOutsideTheTopicsRangeIsNotBelieved(t *testing.T) {
	const now = 1800000000000
	for _, limits := range []string{"[-9223370236854775807, 1800003600000]", "[1799913600000, 1800003600000]", "[1799999940000, 1800000060000]"} {
		for _, own := range []int64{0, now - 1e9, now + 1e9} {
			if got := timeIn("The timestamp should be within "+limits, time.UnixMilli(own)).UnixMilli(); got != now {
				t.Errorf("%s with the clock at %d gave %d", limits, own, got)
			}
		}
	}
}

func FuzzTimeIn(f *testing.F) {
	f.Add("The timestamp should be within [-9223370236854775807, 1800003600000]", int64(0))
	f.Fuzz(func(t *testing.T, refusal string, own int64) {
		if got := timeIn(refusal, time.UnixMilli(own)); !got.IsZero() && got.UnixMilli() < 0 {
			t.Errorf("got %v", got)
		}
	})
}
