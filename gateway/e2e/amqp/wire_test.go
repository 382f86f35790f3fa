//go:build servers

package amqp

import (
	"encoding/json"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// wireBytes returns the month's bytes on the wire, of a gateway's only sink.
func wireBytes(t *testing.T, st rig.Status) int {
	t.Helper()
	var parsed struct {
		Sinks []struct {
			Wire struct {
				Month int `json:"month_bytes"`
			}
		}
	}
	rig.Must(t, json.Unmarshal([]byte(st.JSON), &parsed))
	return parsed.Sinks[0].Wire.Month
}

func TestBytesOnTheWireAreThoseThatTheLinkCarriedAndOutlastARestart(t *testing.T) {
	t.Parallel()
	const frames = 50
	s := running(t, "")
	s.send(frames)
	st := s.WaitStatus("delivery", func(st rig.Status) bool { return st.Sink("province").Delivered == frames })
	counted, carried := wireBytes(t, st), s.link.Carried(rig.Up)+s.link.Carried(rig.Down)
	if headers := (4*frames + 40) * 52; counted <= carried || counted > carried+headers {
		t.Errorf("it counts %d bytes, and the link carried %d, with at most %d of packet headers", counted, carried, headers)
	}
	s.Stop()
	s.link.Set(rig.Conditions{Refuse: true})
	if after := wireBytes(t, s.Start().Status()); after < counted {
		t.Errorf("after a restart it counts %d bytes of %d", after, counted)
	}
	if text := s.Run("status").Stdout; !strings.Contains(text, "KiB, ") {
		t.Errorf("status shows no bytes on the wire:\n%s", text)
	}
}

func TestADeadIdleLinkIsNoticedWithinTheTimeoutAndNotTheHeartbeat(t *testing.T) {
	t.Parallel()
	s := running(t, "timeout = \"2s\"\nheartbeat = \"1h\"\n")
	s.link.Set(rig.Conditions{Swallow: rig.Both})
	s.send(1)
	s.WaitStatus("an alarm", func(st rig.Status) bool { return st.Alarmed("down") })
	s.link.Heal()
	s.WaitStatus("delivery", func(st rig.Status) bool { return st.Sink("province").Delivered == 1 })
}
