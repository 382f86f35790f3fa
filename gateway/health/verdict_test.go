package health

import (
	"testing"
)

func TestAnAlarmIsCriticalByItsSeverityAndNotItsName(t *testing.T) {
	for critical, want := range map[bool]string{true: Critical, false: Warning} {
		if got := (Status{Alarms: []Alarm{{Source: "input isos", ID: "folder", Critical: critical}}}).Verdict(); got != want {
			t.Errorf("with Critical = %v the verdict is %s, want %s", critical, got, want)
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
