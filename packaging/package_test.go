//go:build servers && root

package packaging

import (
	"debug/elf"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"stationgate/gateway/e2e/rig"
)

var arches = flag.String("arches", runtime.GOARCH, "the architectures to build and test, separated by spaces; this machine's must be one")

// The release under test, and one to upgrade to.
const version, nextVersion = "1.0.0", "1.0.1"

var build = sync.OnceValues(func() (dir, failure string) {
	dir, err := os.MkdirTemp("", "packages")
	if err != nil {
		return "", err.Error()
	}
	rig.AtExit(func() { _ = os.RemoveAll(dir) })
	// In a copy, so that the binary that other tests are running stays as it is.
	const script = `cd "$1"; mkdir "$2/source"; git ls-files -z -co --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$2/source"
		.ci/install nfpm; ln -s "$1/.cache" "$2/source/.cache"; cd "$2/source"
		make package VERSION=` + version + ` ARCHES="$3" DIST=../dist
		mkdir ../dist/next; sed -i '$a # A newer comment.' configs/stationgate.toml
		make package VERSION=` + nextVersion + ` ARCHES=` + runtime.GOARCH + ` DIST=../dist/next`
	if out, err := try("bash", "-ec", script, "build", rig.Root(), dir, *arches); err != nil {
		return "", err.Error() + "\n" + out
	}
	return filepath.Join(dir, "dist"), ""
})

// packages returns the folder that `make package` filled. Its subfolder "next" has the next version.
func packages(t *testing.T) string {
	t.Helper()
	dir, failure := build()
	if failure != "" {
		t.Fatal(failure)
	}
	return dir
}

var architectures = map[string]struct {
	deb, rpm, qemu string
	machine        elf.Machine
}{
	"amd64":   {"amd64", "x86_64", "qemu-x86_64", elf.EM_X86_64},
	"arm64":   {"arm64", "aarch64", "qemu-aarch64", elf.EM_AARCH64},
	"armv7":   {"armhf", "armv7hl", "qemu-arm", elf.EM_ARM},
	"loong64": {"loong64", "loongarch64", "qemu-loongarch64", elf.EM_LOONGARCH},
}

func debName(version, arch string) string {
	return "stationgate_" + version + "_" + architectures[arch].deb + ".deb"
}

func rpmName(version, arch string) string {
	return "stationgate-" + version + "-1." + architectures[arch].rpm + ".rpm"
}

// mqttName turns the name of the gateway's package into that of the MQTT plugin's.
func mqttName(name string) string { return strings.Replace(name, "stationgate", "stationgate-mqtt", 1) }

func TestEachPackageHoldsAStaticBinaryThatDoesTheMainJob(t *testing.T) {
	t.Parallel()
	sums := run(t, "env", "-C", packages(t), "sha256sum", "--check", "SHA256SUMS")
	for arch := range strings.FieldsSeq(*arches) {
		t.Run(arch, func(t *testing.T) {
			for _, name := range []string{debName(version, arch), rpmName(version, arch), mqttName(debName(version, arch)), mqttName(rpmName(version, arch))} {
				if !strings.Contains(sums, name+": OK") {
					t.Errorf("no checksum for %s in\n%s", name, sums)
				}
			}
			root := t.TempDir()
			run(t, "dpkg-deb", "--extract", filepath.Join(packages(t), debName(version, arch)), root)
			run(t, "env", "-C", root+"/usr/share", "ls", "man/man1/stationgate.1.gz", "bash-completion/completions/stationgate",
				"zsh/vendor-completions/_stationgate", "fish/vendor_completions.d/stationgate.fish")
			binary := root + "/usr/bin/stationgate"
			program, err := elf.Open(binary)
			rig.Must(t, err)
			defer program.Close()
			if program.Machine != architectures[arch].machine || program.Section(".interp") != nil {
				t.Errorf("the binary is for %v, and its dynamic loader is %v", program.Machine, program.Section(".interp"))
			}
			switch arch {
			case runtime.GOARCH:
				doesTheMainJob(t, binary)
			case "loong64":
				// Under qemu-user 7.2 even a bare bbolt program faults on its memory map, so no spool can be tried.
				if got := run(t, architectures[arch].qemu, binary, "version"); !strings.Contains(got, "linux/loong64") {
					t.Errorf("version printed %q", got)
				}
			default:
				doesTheMainJob(t, binary, architectures[arch].qemu)
			}
		})
	}
}

func TestLintianFindsNoError(t *testing.T) {
	t.Parallel()
	run(t, "env", "-C", packages(t), "lintian", "--fail-on", "error", debName(version, runtime.GOARCH), mqttName(debName(version, runtime.GOARCH)))
}

func TestRPMInstallsUpgradesAndLeavesTheSpool(t *testing.T) {
	t.Parallel()
	root := cleanRoot(t)
	rpm := func(args ...string) {
		t.Helper()
		// A script that fails after the files are in place is only a warning to rpm.
		if out := run(t, append([]string{"rpm", "--root", root}, args...)...); strings.Contains(out, "failed") {
			t.Fatal(out)
		}
	}
	expect := func(script, want string) {
		t.Helper()
		if got := run(t, "chroot", root, "sh", "-ec", script); !strings.Contains(got, want) {
			t.Errorf("%s printed %q, want %q", script, got, want)
		}
	}
	rpm("--install", filepath.Join(root, "packages", rpmName(version, runtime.GOARCH)))
	expect("stationgate version", version)
	expect("id -nG stationgate; systemctl is-enabled stationgate", "stationgate dialout\nenabled")
	expect("echo '# edited' >>/etc/stationgate/stationgate.toml; echo owed | tee /var/lib/stationgate/backlog", "owed")

	rpm("--install", filepath.Join(root, "packages", mqttName(rpmName(version, runtime.GOARCH))))
	expect("test -x /usr/lib/stationgate/plugins/mqtt && echo there", "there")

	rpm("--upgrade", filepath.Join(root, "packages", "next", rpmName(nextVersion, runtime.GOARCH)))
	expect("stationgate version", nextVersion)
	expect("systemctl is-enabled stationgate; setpriv --reuid stationgate --regid stationgate --clear-groups tail -1 /etc/stationgate/stationgate.toml", "enabled\n# edited")

	rpm("--erase", "stationgate-mqtt", "stationgate")
	expect("test ! -e /usr/bin/stationgate; cat /var/lib/stationgate/backlog", "owed")
}
