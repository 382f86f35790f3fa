//go:build servers && root

package packaging

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

const (
	configPath = "/etc/stationgate/stationgate.toml"

	// The broker is down throughout, so everything stays owed to it.
	serviceConfig = `
[station]
id = "57494"
province = "BCWH"

[input.aws]
type = "serial"
device = "/run/station/aws"
dialect = "plain"
poll = "1s"
max_drift = "0"

[input.isos]
type = "files"
dir = "/srv/isos"

[sink.outbox]
type = "file"
dir = "/srv/outbox"

[sink.mine]
type = "plugin"
command = ["/usr/lib/stationgate/plugins/example"]
settings = { dir = "/var/lib/stationgate/mine" }

[sink.province]
type = "amqp"
urls = ["amqp://127.0.0.1:5672/"]
username = "57494"
password_file = "amqp.password"
`
	secondSink = `
[sink.second]
type = "file"
dir = "/var/lib/stationgate/second"
`
)

// Each step builds on the one before, as in the life of a station.
func TestTheDebFromInstallToPurge(t *testing.T) {
	t.Parallel()
	m := boot(t)
	for _, step := range []struct {
		name string
		do   func(*testing.T, *machine)
	}{
		{"installs", installs},
		{"collects and delivers inside its sandbox", collects},
		{"reloads a good config and reports a bad one", reloads},
		{"writes wherever its user may, and outlasts a folder that is missing", writesAnywhere},
		{"the MQTT package delivers", deliversByMQTT},
		{"the watchdog restarts it when frozen and only then", restarts},
		{"an upgrade keeps the backlog and the config", upgrades},
		{"a new PC takes over, by the manual", replaces},
		{"stops when frozen", stops},
		{"removing and purging keep the backlog", removes},
	} {
		passed := t.Run(step.name, func(t *testing.T) { step.do(t, &machine{t, m.root, m.init, m.stop}) })
		if !passed {
			return
		}
	}
}

func installs(_ *testing.T, m *machine) {
	install := "dpkg --install /packages/" + debName(version, runtime.GOARCH)
	m.write("/old/systemctl", "#!/bin/sh\necho 'systemd 237'\necho +PAM +AUDIT\n")
	m.expect("chmod +x /old/systemctl; PATH=/old:$PATH "+install+" 2>&1 | grep -c 'needs systemd 239 or later, and this machine has 237'; ls /usr/bin | grep -c stationgate", "1\n0")
	m.sh(install)
	m.expect("systemctl is-enabled stationgate; systemctl is-active stationgate", "enabled\ninactive")
	m.expect("systemd-analyze verify --man=no stationgate.service", "")
	m.sh("systemctl start stationgate; systemctl stop stationgate") // as a reboot before any set-up would
	m.sh("systemd-analyze security --threshold=26 stationgate.service")
	m.expect("systemctl show stationgate -p After -p Wants | grep -c network", "0")

	m.sh("echo secret >/etc/stationgate/amqp.password")
	m.sh(`stationgate init --station 57494 --province BCWH --amqp amqp://127.0.0.1:5672/ --password-file /etc/stationgate/amqp.password </dev/null
		stationgate check`)
	m.expect("runuser -u stationgate cat /etc/stationgate/amqp.password", "secret")
	m.expect("for f in /etc/stationgate/* /var/lib/stationgate; do runuser -u nobody -- test ! -r $f || echo $f; done", "")
}

func collects(t *testing.T, m *machine) {
	run(t, "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-tags", "grpcnotrace", "-o", m.root+"/usr/lib/stationgate/plugins/example", "./testdata/plugin")
	m.write(configPath, serviceConfig)
	m.sh(`chmod 755 /usr/lib/stationgate/plugins/example
		install -d -o stationgate /srv/isos /srv/outbox /run/station
		systemd-run --quiet --unit station --uid stationgate stationgate simulate --port /run/station/aws --start '2026-07-01 04:00' --speed 0.001
		systemctl start stationgate`)
	status := m.sh("cat /proc/" + m.property("MainPID") + "/status")
	for _, want := range []string{"Uid:\t" + m.sh("id -u stationgate"), "Groups:\t" + m.sh("getent group dialout | cut -d: -f3") + " ", "NoNewPrivs:\t1", "Seccomp:\t2"} {
		if !strings.Contains(status, want) {
			t.Errorf("no %q in\n%s", want, status)
		}
	}

	file := m.handIn(0)
	for _, body := range []string{file, string(station.Frame(plugins.SurfaceMinute, noon))} {
		m.awaitFile("/srv/outbox", body)
		m.awaitFile("/var/lib/stationgate/mine", body)
	}
}

func reloads(t *testing.T, m *machine) {
	pid := m.property("MainPID")
	m.write(configPath, serviceConfig+secondSink)
	m.sh("systemctl reload stationgate")
	m.awaitFile("/var/lib/stationgate/second", m.handIn(1))

	m.write(configPath, serviceConfig+secondSink+"windw = 1\n")
	if out, err := m.try("systemctl reload stationgate"); err == nil {
		t.Errorf("a bad config reloaded: %s", out)
	}
	m.await("the journal to name the typo", "journalctl -u stationgate | grep windw")
	m.awaitFile("/var/lib/stationgate/second", m.handIn(2))

	m.write(configPath, serviceConfig+secondSink)
	m.sh("systemctl reload stationgate")
	if now := m.property("MainPID"); now != pid {
		t.Errorf("the daemon was %s, and is now %s", pid, now)
	}
}

func writesAnywhere(_ *testing.T, m *machine) {
	config := serviceConfig + secondSink
	folders := []string{"/home/isos/out", "/usr/local/isos/out"}
	for i, dir := range folders {
		config += fmt.Sprintf("[sink.folder%d]\ntype = \"file\"\ndir = %q\nretry = \"1s\"\n", i, dir)
	}
	m.write(configPath, config)
	m.sh("systemctl restart stationgate")
	body := m.handIn(10)
	m.awaitFile("/srv/outbox", body)
	for _, dir := range folders {
		m.sh("install -d -o stationgate " + dir)
		m.awaitFile(dir, body)
	}
	m.write(configPath, serviceConfig+secondSink)
	m.sh("systemctl reload stationgate")
}

// replaces follows "Replacing the PC". Between its two halves, the machine forgets all that a new one would lack.
func replaces(t *testing.T, m *machine) {
	manual, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "operations.md"))
	rig.Must(t, err)
	_, steps, _ := strings.Cut(strings.ReplaceAll(string(manual), "sudo ", ""), "# On the old PC.")
	steps, _, _ = strings.Cut(steps, "```")
	old, fresh, _ := strings.Cut(steps, "# On the new PC")

	const dropIns = "/etc/systemd/system/stationgate.service.d"
	m.write(dropIns+"/override.conf", "[Service]\nUMask=0022\n")
	m.sh("mkdir -p /media/usb; groupadd isos; usermod -aG isos stationgate")
	before := m.owed()
	m.sh("#" + old)
	m.sh("groupdel isos; rm -r /var/lib/stationgate/* /etc/stationgate/* " + dropIns + `; systemctl daemon-reload; systemctl enable stationgate
		cp -a /srv/isos /srv/copy; rm -r /srv/isos; mv /srv/copy /srv/isos`)
	// The check fails for the broker, which is down.
	if out := m.sh("#" + strings.Replace(fresh, "check --live", "check --live || true", 1)); strings.Contains(out, "first start") || !strings.Contains(out, "input isos") {
		t.Errorf("the check does not know the spool:\n%s", out)
	}
	m.expect("systemctl show stationgate --value -p UMask; id -nG stationgate | grep -ow isos; rm -r "+dropIns, "0022\nisos")
	m.awaitFile("/srv/outbox", m.handIn(11))
	if after := m.owed(); strings.Count(after, "UUID") != strings.Count(before, "UUID")+1 {
		t.Errorf("owed before:\n%s\nand after one more file:\n%s", before, after)
	}
}

func restarts(t *testing.T, m *machine) {
	if shipped := m.property("WatchdogUSec"); shipped != "1min" {
		t.Errorf("the watchdog waits %s", shipped)
	}
	const dropIn = "/etc/systemd/system/stationgate.service.d/watchdog.conf"
	m.write(dropIn, "[Service]\nWatchdogSec=6\n")
	m.sh("systemctl daemon-reload; systemctl restart stationgate")
	pid := m.property("MainPID")
	// Each change of the timestamp is one feeding, with the broker down.
	for range 3 {
		fed := m.property("WatchdogTimestampMonotonic")
		rig.Eventually(t, "the watchdog to be fed", func() bool { return m.property("WatchdogTimestampMonotonic") != fed })
	}
	m.expect("systemctl show stationgate --value -p MainPID", pid)

	m.sh("rm " + dropIn + "; kill -STOP " + pid)
	rig.Eventually(t, "a restart", func() bool { return m.property("NRestarts") != "0" && m.property("ActiveState") == "active" })
	m.sh(`journalctl -u stationgate | grep "Failed with result 'watchdog'"; systemctl daemon-reload; systemctl restart stationgate`)
	m.awaitFile("/srv/outbox", m.handIn(3))
}

func upgrades(t *testing.T, m *machine) {
	pid, before := m.property("MainPID"), m.owed()
	m.sh("dpkg --force-confdef --force-confold --install /packages/next/" + debName(nextVersion, runtime.GOARCH))
	if m.property("MainPID") == pid || m.property("ActiveState") != "active" {
		t.Error("the upgrade did not restart the daemon")
	}
	m.sh("/proc/" + m.property("MainPID") + "/exe version | grep -F " + nextVersion)
	m.expect("cat "+configPath, strings.TrimSpace(serviceConfig+secondSink))
	if after := m.owed(); after != before {
		t.Errorf("owed before:\n%s\nand after:\n%s", before, after)
	}
	m.awaitFile("/srv/outbox", m.handIn(4))
}

func stops(_ *testing.T, m *machine) {
	// systemd wakes a stopped process to deliver SIGTERM, so it is stopped again and again.
	m.sh("systemd-run --quiet --unit frost sh -c 'while kill -STOP " + m.property("MainPID") + "; do sleep 0.001; done'")
	m.expect("systemctl show stationgate --value -p TimeoutStopUSec", "9s")
	m.sh("systemctl stop stationgate")
	m.await("the plugin to end too", `! grep -qs plugins/exampl[e] /proc/[0-9]*/cmdline`)
	m.sh("systemctl start stationgate")
}

func removes(t *testing.T, m *machine) {
	before := m.owed()
	m.sh("dpkg --remove stationgate; test ! -e /usr/bin/stationgate; test -e " + configPath)
	m.expect("systemctl is-active stationgate", "inactive")
	m.sh("dpkg --purge stationgate; test ! -e " + configPath + "; test ! -L /etc/systemd/system/multi-user.target.wants/stationgate.service")

	m.sh("dpkg --install /packages/next/" + debName(nextVersion, runtime.GOARCH))
	m.write(configPath, serviceConfig)
	m.sh("systemctl start stationgate")
	if after := m.owed(); after != before {
		t.Errorf("owed before:\n%s\nand after:\n%s", before, after)
	}
}

// handIn puts the nth file in the watched folder, and returns its content.
func (m *machine) handIn(n int) string {
	name, body := station.File(plugins.RadiationMinute, minute(n))
	m.write("/srv/isos/"+name, string(body))
	return string(body)
}

func (m *machine) awaitFile(dir, content string) {
	m.t.Helper()
	rig.Eventually(m.t, "a bulletin in "+dir, func() bool {
		paths, _ := filepath.Glob(m.root + dir + "/*")
		for _, path := range paths {
			if got, _ := os.ReadFile(path); string(got) == content {
				return true
			}
		}
		return false
	})
}

// owed returns the UUID and the body of each bulletin that waits for the broker.
func (m *machine) owed() string {
	m.t.Helper()
	owed := m.sh(`stationgate export --owed --sink province 2>/dev/null | grep -oE '"(UUID|body)":"[^"]+"'`)
	if n := strings.Count(owed, "UUID"); n < 5 {
		m.t.Fatalf("only %d bulletins are owed", n)
	}
	return owed
}
