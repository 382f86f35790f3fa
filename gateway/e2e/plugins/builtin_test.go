package plugins

import (
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestBuiltInInputsSayWhichAlarmsAreCritical(t *testing.T) {
	t.Parallel()
	for id, input := range map[string]string{
		"folder": "[input.isos]\ntype = 'files'\ndir = 'missing'\n",
		"silent": rig.NewPty(t).Input("aws") + "silence = '100ms'\n",
	} {
		d := rig.NewDaemon(t, outbox+input).Start().WaitUp()
		d.WaitStatus("the alarm", func(s rig.Status) bool { return len(s.Alarms) == 1 && s.Alarms[0].ID == id })
		if r := d.Run("status"); r.Code != 2 {
			t.Errorf("under the alarm %s: %+v", id, r)
		}
	}
}

func TestLiveCheckLeavesAnExclusiveInputToTheDaemon(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, outbox+rig.NewPty(t).Input("aws")+"[input.isos]\ntype = 'files'\ndir = 'in'\n")
	d.Mkdir("in")
	if out := d.Start().WaitUp().MustRun("check", "--live"); strings.Count(out, "the running daemon has this line open") != 1 {
		t.Error(out)
	}
}
