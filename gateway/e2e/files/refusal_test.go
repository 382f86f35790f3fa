package files

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func TestATableWithoutATimezoneIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	s := newStation(t, `format = "toa5"`)
	s.add("t.dat", header+row(0))
	for _, args := range [][]string{{"check"}, {"inspect", "--format", "toa5", s.in("t.dat")}} {
		result := s.Run(args...)
		if contains(t, result.Stderr+result.Stdout, "timezone", "does not say which zone"); result.Code != 1 {
			t.Fatalf("%s: exit status %d", args[0], result.Code)
		}
	}
	s.WriteConfig("[sink.out]\ntype = \"file\"\ndir = \"out\"\nformat = \"jsonl\"\n" + watched + toa5)
	s.Start()
	s.expect(header + row(0))
}

func TestBadRowsAreHeldWithTheirCauseAndTheNextArrives(t *testing.T) {
	t.Parallel()
	s := newStation(t, toa5)
	s.add("t.dat", header+"\"2026-02-30 00:00:00\",1,2\r\n"+row(0)+strings.Repeat("x", 2*plugins.MaxBulletin+5)+"\r\n"+row(1))
	s.Start()
	s.expect(tableRows(2)...)
	causes := []string{"impossible date", "2026-02-30", "does not end within the limit of 8 MiB"}
	contains(t, s.MustRun("export", "--held"), causes...)

	result := s.Run("inspect", "--input", "folder", s.in("t.dat"))
	if contains(t, result.Stderr, causes...); result.Code != 1 || len(parseLines(t, []byte(result.Stdout))) != 2 {
		t.Fatalf("inspect: status %d, output %s", result.Code, result.Stdout)
	}
}

func TestAFileOverTheLimitStaysAndTheNextArrives(t *testing.T) {
	t.Parallel()
	s := newStation(t, `after = "delete"`)
	s.add("big", "")
	rig.Must(t, os.Truncate(s.in("big"), 1<<30))
	s.add("next", "1"+ending)
	s.Start()
	s.expect("1" + ending)
	s.WaitStatus("an alarm", func(st rig.Status) bool { return st.Alarmed("over the limit of 8 MiB") })
	if info, err := os.Stat(s.in("big")); err != nil || info.Size() != 1<<30 {
		t.Fatalf("the source has changed: %v", err)
	}

	result := s.Run("inspect", s.in("big"), s.in("absent"), s.WriteFile("small", []byte("2")))
	if contains(t, result.Stderr, "big: it is over the limit of 8 MiB", "absent: no such file"); result.Code != 1 || len(parseLines(t, []byte(result.Stdout))) != 1 {
		t.Fatalf("inspect: status %d, output %s", result.Code, result.Stdout)
	}
}

func TestInspectNeedsNoConfigAndShowsBodiesOnRequest(t *testing.T) {
	t.Parallel()
	s := newStation(t, "")
	rig.Must(t, os.Remove(s.Config))
	path := s.WriteFile("capture", []byte("junk\x02K1 202603141200 \xff\x03"))
	cmd := exec.CommandContext(t.Context(), s.Binary, "inspect", "--body", "--format", "custom", "--start", `\x02`, "--end", `\x03`,
		"--pattern", `(?P<station>\w+) (?P<time>\d+)`, "--time-layout", "yyyyMMddHHmm", "--timezone", "Asia/Shanghai", path)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	rig.Must(t, err)
	contains(t, stderr.String(), "4 bytes outside any bulletin")
	if e := parseLines(t, out)[0]; e.Get(plugins.IIIII) != "K1" || e.Get(plugins.OBSTime) != "2026-03-14 04:00:00" || string(e.Body) != "K1 202603141200 \xff" {
		t.Fatalf("got %s", out)
	}
}

// sinkWithToken is a sink that has a secret, and is owed no file.
func sinkWithToken(t *testing.T, file string) string {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	return fmt.Sprintf("[sink.web]\ntype = \"http\"\nurls = [%q]\ntoken_file = %q\nmatch = [\"result\"]\n", server.URL, file)
}

func TestTheGatewaysOwnFilesAreNeverSent(t *testing.T) {
	t.Parallel()
	t.Run("by their paths", func(t *testing.T) { ownFilesAreNeverSent(t, ".") })
	t.Run("through a link", func(t *testing.T) { ownFilesAreNeverSent(t, "link") })
}

func ownFilesAreNeverSent(t *testing.T, home string) {
	sinks := outSink + sinkWithToken(t, "token")
	input := func(dir, exclude string) string {
		return fmt.Sprintf("[input.folder]\ntype = \"files\"\ndir = %q\nquiet = \"50ms\"\nexclude = [\"log\", %q]\n", dir, exclude)
	}
	s := station{rig.NewDaemon(t, sinks+input(home, "token")), t}
	s.WriteFile("token", []byte("secret"))
	rig.Must(t, os.Symlink(".", s.Path("link")))
	s.Mkdir("in")
	s.Start()
	var sent []string
	for n := range 3 { // by the last, anything else in the folder has long been quiet
		sent = append(sent, fmt.Sprint(n))
		s.add(sent[n], sent[n])
		s.expect(sent...)
	}
	s.WriteConfig(sinks + input(home+"/out", "token"))
	contains(t, s.Run("reload").Stderr, "input.folder.dir: is also the spool's folder or a sink's")
	s.WriteConfig(sinks + input(home, "other"))
	contains(t, s.Run("reload").Stderr, `holds the password or certificate file "token"`)
	s.WriteConfig(sinks + input(home, "token") + "after = \"move\"\nmove_to = \".\"\n")
	contains(t, s.Run("reload").Stderr, "move_to: is the watched folder itself")
}

func TestASecretNamedByAReloadIsKnownWhenALinkLeadsToIt(t *testing.T) {
	t.Parallel()
	const config = outSink + "[input.folder]\ntype = \"files\"\ndir = \"link\"\nquiet = \"50ms\"\nrescan = \"100ms\"\n"
	s := station{rig.NewDaemon(t, config), t}
	s.Mkdir("in")
	s.Mkdir("other")
	rig.Must(t, os.Symlink("in", s.Path("link")))
	s.Start()
	s.add("a", "first")
	s.expect("first")
	s.WriteFile("other/token", []byte("secret"))
	s.WriteConfig(config + sinkWithToken(t, "other/token"))
	if said := s.Run("reload"); strings.Contains(said.Stdout+said.Stderr, "folder") {
		t.Errorf("the input was to stay open: %+v", said)
	}
	s.WriteFile("other/z", []byte("second"))
	rig.Must(t, os.Symlink("other", s.Path("link.new")))
	rig.Must(t, os.Rename(s.Path("link.new"), s.Path("link")))
	s.expect("first", "second")
}

func TestTheSpoolInUseStaysUnreadWhenAReloadNamesAnother(t *testing.T) {
	t.Parallel()
	const input = "[input.folder]\ntype = \"files\"\ndir = \".\"\nexclude = [\"log\"]\n"
	s := station{rig.NewDaemon(t, outSink+input+"quiet = \"40ms\"\n"), t}
	s.Mkdir("in")
	s.Start()
	s.add("a", "first")
	s.expect("first")
	s.WriteConfig(outSink + input + "quiet = \"50ms\"\n[spool]\ndir = \"next\"\n[admin]\nlisten = \"\"\nsocket = \"spool/admin.sock\"\n")
	contains(t, fmt.Sprint(s.Run("reload")), "spool.dir", "input folder")
	s.add("b", "second")
	s.expect("first", "second")
}
