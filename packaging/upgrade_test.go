//go:build servers && root && bench

package packaging

import (
	"runtime"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// released is the commit of the last release. Building it needs the project's history.
const released, releasedVersion = "50455f3", "0.0.136"

func TestTheLastReleaseIsUpgradedWithItsBacklogAndConfig(t *testing.T) {
	m := boot(t)
	run(t, "bash", "-ec", `git -C "$1" archive `+released+` | tar -x -C "$2"; ln -s "$1/.cache" "$2"
		make -C "$2" package VERSION=`+releasedVersion+` ARCHES=`+runtime.GOARCH+` DIST="$3"`, "build", rig.Root(), t.TempDir(), m.root+"/released")
	m.sh("dpkg --install /released/" + debName(releasedVersion, runtime.GOARCH))

	// Neither sink can deliver yet: the folder is missing, and so is the plugin.
	config := "[station]\nid = \"57494\"\nprovince = \"BCWH\"\n[input.isos]\ntype = \"files\"\ndir = \"/srv/isos\"\n" +
		"[sink.outbox]\ntype = \"file\"\ndir = \"/srv/outbox\"\nretry = \"1s\"\n" + mqttSink
	m.write(configPath, config)
	m.write("/etc/systemd/system/stationgate.service.d/override.conf", "[Service]\nReadWritePaths=/srv\n")
	var bodies []string
	for n := range 300 {
		bodies = append(bodies, m.handIn(n))
	}
	m.sh("systemctl daemon-reload; systemctl start stationgate")
	m.await("the backlog", "test $(stationgate export --owed --sink dashboard | wc -l) = 300")

	if out := m.sh("dpkg --force-confold --install /packages/" + debName(version, runtime.GOARCH)); !strings.Contains(out, "needs no ReadWritePaths") {
		t.Errorf("the upgrade says nothing of the drop-in:\n%s", out)
	}
	m.sh("/proc/" + m.property("MainPID") + "/exe version | grep -F " + version)
	m.expect("cat "+configPath, strings.TrimSpace(config))
	m.startMosquitto()
	m.sh("install -d -o stationgate /srv/outbox; dpkg --install /packages/" + mqttName(debName(version, runtime.GOARCH)))
	for _, body := range append(bodies, m.handIn(300)) {
		m.awaitFile("/srv/outbox", body)
		m.awaitMQTT(body)
	}
	m.expect("ls /srv/outbox | wc -l; wc -l </srv/heard", "301\n301")
}
