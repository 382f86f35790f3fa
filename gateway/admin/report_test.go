package admin

import (
	"testing"

	"stationgate/gateway"
)

func TestAFolderThatCannotBeReadIsAStoppage(t *testing.T) {
	for id, want := range map[string]string{"folder": Critical, "folder-hung": Critical, "file-hung": Critical, "too-large": Warning} {
		if got := verdict(gateway.Status{Alarms: []gateway.Alarm{{Source: "input isos", ID: id}}}); got != want {
			t.Errorf("under the alarm %s the verdict is %s, want %s", id, got, want)
		}
	}
}
