//go:build servers

package commands

import (
	"bufio"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

// centre runs a command of the centre's against the shared network, and returns all that it printed.
func centre(t *testing.T, args ...string) (string, error) {
	t.Helper()
	n := network(t)
	out, err := n.Command(t.Context(), t, append(args, "--url", n.URL(rig.National))...).CombinedOutput()
	return strings.Join(strings.Fields(string(out)), " "), err
}

func TestSendPrintsEachResultAndTakesNothingFromOtherQueues(t *testing.T) {
	t.Parallel()
	n := network(t)
	national := n.Vhost(t, rig.National)
	national.Declare(rig.Exchange, "test.bystander", "R.OBS.BCSH.#", nil)
	var stations []*station
	for _, id := range []string{"58362", "58363"} {
		s := newStation(t, id, n.Gateway(id, "BCSH", n.Rabbit.Addr)+"compress = true\n")
		s.Start()
		stations = append(stations, s)
	}
	for _, c := range []struct {
		args     string
		succeeds bool
		want     []string
	}{
		{"--list stations.csv --province BCSH QZ", true, []string{"58362 done", "<58362>", "58363 done", "<58363>"}},
		{"--province BCSH --station 58362 --json @status", true, []string{`"state":"done"`, `\"station\":\"58362\"`}},
		{"--list stations.csv --station 58362 RESTORE", false, []string{"58362 refused", "allow list", "done at 0 of 1"}},
		{"--province BCSH --station 58999 QZ", false, []string{"58999 unroutable"}},
		{"--province BEPK --station 54513 --wait 100ms QZ", false, []string{"54513 unanswered", "may still run"}},
		{"--province BCSH --station 58362 --username 58362 QZ", false, []string{"connect to", "as 58362"}},
	} {
		out, err := centre(t, strings.Fields("send "+c.args)...)
		for _, want := range c.want {
			if !strings.Contains(out, want) || (err == nil) != c.succeeds {
				t.Errorf("send %s: no %q in %q, %v", c.args, want, out, err)
			}
		}
	}
	if depth := national.Depth("test.bystander"); depth < 4 {
		t.Errorf("another consumer's queue has %d of the 4 results", depth)
	}
	if list := stations[1].MustRun("list", "--commands"); !strings.Contains(list, "centre.operator") {
		t.Errorf("the station does not say who asked:\n%s", list)
	}
	stations[1].wrote("QZ")
}

func TestAuditOutlastsALostConnectionAndFailsForASilentStationThatAnswersCommands(t *testing.T) {
	t.Parallel()
	n, line := network(t), rig.NewPty(t)
	d := rig.NewDaemon(t, n.Gateway("54511", "BEPK", n.Rabbit.Addr)+line.Input("aws")).Start().WaitUp()
	rig.NewDaemon(t, n.Gateway("54512", "BEPK", n.Rabbit.Addr)+rig.NewPty(t).Input("aws")).Start().WaitUp()
	list := d.WriteFile("list.csv", []byte("station,province,kinds\n54511,BEPK,status=1s\n54512,BEPK,status=1s\n"))

	link := rig.NewLink(t, n.Rabbit.Addr)
	audit := n.Command(t.Context(), t, "audit", "--url", "amqp://"+link.Addr+"/BABJ", "--list", list, "--province", "BEPK", "--grace", "0", "--json")
	var out strings.Builder
	audit.Stdout = &out
	stderr, err := audit.StderrPipe()
	rig.Must(t, err)
	rig.Must(t, audit.Start())
	notes := bufio.NewReader(stderr)
	awaitNote := func(want string) {
		t.Helper()
		defer time.AfterFunc(rig.Patience, func() { _ = audit.Process.Kill() }).Stop()
		if note, err := notes.ReadString('\n'); !strings.Contains(note, want) {
			t.Fatalf("the audit said %q, %v; want %q", note, err, want)
		}
	}
	awaitNote("Listening")

	national := n.Vhost(t, rig.National)
	national.Declare(rig.Exchange, "test.audit", "R.OBS.BEPK.N.54511.#", nil)
	inbox := national.Collect("test.audit")
	line.WriteLine(rig.Frame("54511", 0))
	inbox.Wait(1)
	if out, err := centre(t, "send", "--province", "BEPK", "--station", "54512", "@ping"); err != nil {
		t.Fatal(out, err)
	}
	link.Set(rig.Conditions{Refuse: true})
	link.Reset()
	awaitNote("Connecting again")
	line.WriteLine(rig.Frame("54511", 1))
	inbox.Wait(2)
	link.Set(rig.Conditions{})
	awaitNote("Listening again")
	line.WriteLine(rig.Frame("54511", 2))
	inbox.Wait(3)
	time.Sleep(time.Second) // for the audit to get its copy
	rig.Must(t, audit.Process.Signal(os.Interrupt))
	awaitNote("1 silent station")
	if audit.Wait() == nil {
		t.Error("the audit exited with 0")
	}

	var report struct {
		Silent []string
		Series []struct {
			Station, Kind     string
			Received, Repeats int
			Transit           struct{ Max *float64 }
		}
	}
	rig.Must(t, json.Unmarshal([]byte(out.String()), &report))
	for _, s := range report.Series {
		if s.Station == "54511" && s.Kind == "surface-minute" && s.Received == 3 && s.Repeats == 0 && s.Transit.Max != nil && strings.Join(report.Silent, " ") == "54512" {
			return
		}
	}
	t.Error(out.String())
}
