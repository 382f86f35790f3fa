//go:build servers

package commands

import (
	"regexp"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestSendReachesTheWholeListAndLateResultsCanBeShown(t *testing.T) {
	t.Parallel()
	n := network(t)
	here, away := newRemote(t), newStation(t, "56294", n.Gateway("56294", "BCCD", n.Rabbit.Addr))
	here.Start().WaitUp()
	list := here.WriteFile("list.csv", []byte("station,province\n"+here.id+",BCWH\n56294,BCCD\n"))

	out, err := centre(t, "send", "--list", list, "--all", "--wait", "3s", "QZ")
	id := regexp.MustCompile(`centre results (\w+)`).FindStringSubmatch(out)
	if err == nil || id == nil || !strings.Contains(out, "56294 unanswered") {
		t.Fatalf("send gave %q, %v", out, err)
	}
	if out, err := centre(t, "results", id[1]); strings.Contains(out, "56294") {
		t.Errorf("before the station was back, results gave %q, %v", out, err)
	}
	away.Start()
	if other, err := centre(t, "send", "--province", "BCCD", "--station", "56294", "@ping"); err != nil {
		t.Fatal(other, err)
	}
	for range 2 {
		late, err := centre(t, "results", id[1])
		if err != nil || !strings.Contains(late, "56294 done late <56294>") || strings.Contains(late, "pong") || !strings.Contains(out+late, here.id+" done") {
			t.Errorf("after %q, results gave %q, %v", out, late, err)
		}
	}
	if out, err := centre(t, "results", "mistyped"); err == nil || !strings.Contains(out, "keeps no results") {
		t.Errorf("a wrong id gave %q, %v", out, err)
	}
	if out, err := centre(t, "send", "--all", "QZ"); err == nil || !strings.Contains(out, "--list") {
		t.Errorf("--all without a list gave %q, %v", out, err)
	}
}

func TestAProvinceHasItsOwnReceiverAndOperatorAndTheCentreStillGetsAll(t *testing.T) {
	t.Parallel()
	n, line := network(t), rig.NewPty(t)
	national := n.Vhost(t, rig.National)
	national.Declare(rig.Exchange, "test.provincial", "R.OBS.BCGZ.N.59287.A.#", nil)
	receiver := n.Receiver(t, "BCGZ").Start()
	rig.NewDaemon(t, n.Station(t, "59287")+line.Input("aws")).Start().WaitUp()
	line.WriteLine(rig.Frame("59287", 0))

	national.Collect("test.provincial").Wait(1)
	awaitArchive(t, receiver, "BCGZ/59287/2020/01", 1)
	out, err := n.Command(t.Context(), t, "send", "--url", n.URL("BCGZ"), "--username", "operator.BCGZ",
		"--province", "BCGZ", "--station", "59287", "@ping").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "pong") {
		t.Errorf("the province's operator got %s, %v", out, err)
	}
}
