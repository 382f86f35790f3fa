package health

import (
	"testing"
)

func TestAFolderThatCannotBeReadIsAStoppage(t *testing.T) {
	for id, want := range map[string]string{"folder": Critical, "folder-hung": Critical, "file-hung": Critical, "too-large": Warning} {
		if got := (Status{Alarms: []Alarm{{Source: "input isos", ID: id}}}).Verdict(); got != want {
			t.Errorf("under the alarm %s the verdict is %s, want %s", id, got, want)
		}
	}
}

func TestAFallbackThatRefusesIsOnlyAWarning(t *testing.T) {
	sinks := []SinkStatus{{Name: "up", Up: true}, {Name: "spare", Up: true, FallbackFor: "up"}}
	for source, want := range map[string]string{"sink up": Critical, "sink spare": Warning} {
		if got := (Status{Sinks: sinks, Alarms: []Alarm{{Source: source, ID: "refused:status", Critical: true}}}).Verdict(); got != want {
			t.Errorf("when %s refuses the verdict is %s, want %s", source, got, want)
		}
	}
}
