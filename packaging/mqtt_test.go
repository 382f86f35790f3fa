//go:build servers && root

package packaging

import (
	"encoding/hex"
	"os"
	"runtime"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

const mqttSink = `
[sink.dashboard]
type = "plugin"
command = ["/usr/lib/stationgate/plugins/mqtt"]
settings = { url = "tcp://127.0.0.1:1883" }
retry = "1s"
`

// startMosquitto runs the host's broker in the machine, with a subscriber that writes down each body in hex.
func (m *machine) startMosquitto() {
	m.t.Helper()
	run(m.t, "sh", "-ec", `mkdir "$0"; cp /usr/sbin/mosquitto /usr/bin/mosquitto_sub "$0"
		ldd "$0"/* | awk '$2 == "=>" && $1 != "libc.so.6" { print $3 }' | sort -u | xargs cp -Lt "$0"`, m.root+"/opt/mqtt")
	m.sh(`systemd-run --quiet -E LD_LIBRARY_PATH=/opt/mqtt /opt/mqtt/mosquitto
		systemd-run --quiet -E LD_LIBRARY_PATH=/opt/mqtt -p Restart=always -p StartLimitIntervalSec=0 -p StandardOutput=append:/srv/heard \
			/opt/mqtt/mosquitto_sub -h 127.0.0.1 -V 5 -q 1 -t '#' -F %x`)
}

func (m *machine) awaitMQTT(body string) {
	m.t.Helper()
	rig.Eventually(m.t, "a bulletin at the subscriber", func() bool {
		heard, _ := os.ReadFile(m.root + "/srv/heard")
		return strings.Contains(string(heard), hex.EncodeToString([]byte(body))+"\n")
	})
}

func deliversByMQTT(_ *testing.T, m *machine) {
	m.startMosquitto()
	m.write(configPath, serviceConfig+secondSink+mqttSink)
	m.sh("dpkg --install /packages/" + mqttName(debName(version, runtime.GOARCH)) + "; systemctl reload stationgate")
	m.awaitMQTT(m.handIn(20))
	m.write(configPath, serviceConfig+secondSink)
	m.sh("systemctl reload stationgate; dpkg --purge stationgate-mqtt")
}
