//go:build servers && root

package packaging

import (
	"fmt"
	"runtime"
	"strconv"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// The broker is down, and each file is deleted once it is accepted, so the spool has the only copy.
const outageConfig = `
[station]
id = "57494"
province = "BCWH"

[input.isos]
type = "files"
dir = "/srv/isos"
after = "delete"
quiet = "200ms"

[sink.province]
type = "amqp"
urls = ["amqp://127.0.0.1:5672/"]
username = "57494"
password = "secret"
`

func installed(t *testing.T, config string) *machine {
	t.Helper()
	m := boot(t)
	m.sh("dpkg --install /packages/" + debName(version, runtime.GOARCH) + "; install -d -o stationgate /srv/isos")
	m.write(configPath, outageConfig+config)
	return m
}

// accept hands in the nth file, and waits until so many bulletins are owed.
func (m *machine) accept(n, owed int) {
	m.t.Helper()
	m.handIn(n)
	m.await("the file to be accepted", `test -z "$(ls /srv/isos)"`)
	m.await(fmt.Sprint(owed, " bulletins to be owed"), "test $(stationgate export --owed --sink province | grep -c UUID) = "+strconv.Itoa(owed))
}

// addDisk declares a disk at a mount point. It is mounted once the file /plugged exists.
func (m *machine) addDisk(at string) {
	m.t.Helper()
	m.write("/etc/systemd/system/plug.service", "[Unit]\nDefaultDependencies=no\nConflicts=shutdown.target\n[Service]\nType=oneshot\nExecStart=sh -c 'until rm /plugged 2>/dev/null; do sleep 0.1; done'\n")
	m.write("/etc/fstab", "/disk "+at+" none bind,nofail,x-systemd.requires=plug.service\n")
	m.sh("mkdir -p /disk/lost+found " + at + "; systemctl daemon-reload")
}

func TestTheServiceAndTheSpoolsDisk(t *testing.T) {
	for name, c := range map[string]struct{ mount, dir string }{
		"at the default folder": {"/var/lib/stationgate", "/var/lib/stationgate"},
		"at another folder":     {"/data", "/data"},
		"above the folder":      {"/data", "/data/station/spool"},
	} {
		t.Run(name, func(t *testing.T) {
			m := installed(t, fmt.Sprintf("[spool]\ndir = %q\n", c.dir))
			m.addDisk(c.mount)

			t.Log("the service waits for a disk that is slow")
			m.sh("systemctl start --no-block stationgate")
			m.await("the disk to be asked for", "systemctl list-jobs | grep 'plug.service.*running'")
			m.expect("sleep 1; systemctl show stationgate --value -p SubState", "start-pre")
			m.sh("touch /plugged; systemctl start stationgate")
			m.accept(0, 1)
			m.sh("systemctl stop stationgate; umount " + c.mount + "; test -z \"$(find " + c.mount + " -type f)\"")

			t.Log("it collects without a disk that never comes")
			m.reboot()
			m.await("the service to start", "systemctl is-active stationgate")
			m.accept(1, 1)
			m.await("the alarm", "stationgate status | grep 'not mounted at "+c.mount+"'")

			t.Log("it fetches the backlog from beneath the disk after a kill")
			pid := m.property("MainPID")
			m.sh("kill -STOP " + pid + "; touch /plugged")
			m.await("the disk", "mountpoint "+c.mount)
			m.sh("kill -KILL " + pid)
			rig.Eventually(t, "a restart", func() bool { return m.property("MainPID") != pid && m.property("ActiveState") == "active" })
			m.accept(2, 3)

			t.Log("it follows a disk that is unmounted, and fetches that backlog after a reboot")
			m.sh("umount --lazy " + c.mount)
			m.await("the alarm", "stationgate status | grep 'not mounted at "+c.mount+"'")
			m.accept(3, 4)
			m.sh("touch /plugged")
			m.reboot()
			m.await("the service to start", "systemctl is-active stationgate")
			m.accept(4, 5)
			m.expect("mountpoint -q "+c.mount+"; find "+c.dir+" ! -user stationgate; stationgate status | grep -c 'not mounted'", "0")
		})
	}
}

func TestNoLinkLeadsTheStepThatRunsAsRootElsewhere(t *testing.T) {
	m := installed(t, "")
	m.sh(`mkdir -p /other/empty; echo text >/other/file
		runuser -u stationgate -- sh -c 'cd /var/lib/stationgate; ln -s /other folder; ln -s /other/empty empty; ln -s /other/file file; ln -s /other/missing missing'`)
	const listing = "find /other -printf '%p %u %g %m %s\n' | sort"
	before := m.sh(listing)
	for _, dir := range []string{"/var/lib/stationgate/folder/new/spool", "/var/lib/stationgate/folder/empty", "/var/lib/stationgate/empty", "/var/lib/stationgate/missing", "/other"} {
		m.write(configPath, outageConfig+fmt.Sprintf("[spool]\ndir = %q\n", dir))
		// A default folder that is root's is given back with all that is in it, which is the links and not their targets.
		m.sh("chown root /var/lib/stationgate; USER=stationgate stationgate run --prepare")
		m.expect("stat -c %U /var/lib/stationgate", "stationgate")
		m.expect(listing, before)
	}
}

func TestAnUpgradeFromTheFirstReleasesUnitKeepsTheBacklogAndTheDropIns(t *testing.T) {
	m := installed(t, `
[admin]
listen = "127.0.0.1:80"

[sink.home]
type = "file"
dir = "/home/isos/out"

[sink.temporary]
type = "file"
dir = "/var/tmp/out"
`)
	m.write("/lib/systemd/system/stationgate.service", run(t, "cat", "testdata/0.0.136.service"))
	m.write("/etc/systemd/system/stationgate.service.d/override.conf",
		"[Service]\nReadWritePaths=/home/isos/out\nUMask=0022\nCapabilityBoundingSet=CAP_NET_BIND_SERVICE\nAmbientCapabilities=CAP_NET_BIND_SERVICE\n")
	m.sh("install -d -o stationgate /home/isos/out; systemctl daemon-reload; systemctl start stationgate")
	m.accept(0, 1)

	m.sh("dpkg --force-confdef --force-confold --install /packages/next/" + debName(nextVersion, runtime.GOARCH))
	m.expect("systemctl show stationgate --value -p StateDirectory; systemctl is-active stationgate", "active")
	m.accept(1, 2)
	m.await("files that others can read", "test $(find /home/isos/out -name 'Z_*' -perm 644 | wc -l) = 2")
	m.await("the page on port 80", "grep '0100007F:0050 .* 0A ' /proc/net/tcp")
	m.await("a file in /var/tmp", "ls /var/tmp/out/Z_*")
	m.sh("systemctl stop stationgate; ls /var/tmp/out/Z_*")

	// As StateDirectory did, it takes over a spool that was copied from a PC where the user had another number.
	m.sh("chown -R 4242:4242 /var/lib/stationgate; systemctl start stationgate")
	m.accept(2, 3)
}
