//go:build root

package commission

import (
	"os"
	"os/exec"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestAReaderThatTheDaemonCannotSeeIsSuspected(t *testing.T) {
	t.Parallel()
	line := rig.NewPty(t)
	device, err := os.Readlink(line.Path)
	rig.Must(t, err)
	takePort(t, line)
	d := rig.NewDaemon(t, "[input.aws]\ntype = 'serial'\ndevice = '"+device+"'\n"+archive)
	rig.Must(t, exec.Command("cp", d.Binary, d.Path("stationgate")).Run())
	rig.Must(t, exec.Command("chown", "-R", "65534", d.Dir, device).Run())
	d.Binary, d.Prefix = d.Path("stationgate"), []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=KILL"}
	d.Start().WaitStatus("the alarm", func(s rig.Status) bool { return s.Alarmed("another program, which this user cannot see, is reading") })
	expect(t, d.Run("check"), 0, "also open in cat (process ")
}
