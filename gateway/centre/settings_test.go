package centre

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// rewrite changes the remembered plan, and returns the notes and the whole folder.
func rewrite(t *testing.T, dir string, passwords PasswordChanges, change func(*Topology)) (notes string, files map[string]string) {
	t.Helper()
	plan, err := Remembered(dir)
	if err != nil {
		t.Fatal(err)
	}
	change(&plan)
	written, err := plan.Write(dir, mustRead(t, cleanList), passwords)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(written.Notes, "\n"), readFolder(t, dir)
}

func unchanged(*Topology) {}

func TestAFolderRemembersEveryFlag(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "network")
	_, first := rewrite(t, dir, PasswordChanges{New: []string{All}}, func(p *Topology) {
		p.National, p.CAFile, p.Vhost, p.Up, p.Down = "amqps://mq.centre.example/N", "/ca.pem", "/", "X.UP", "X.DOWN"
		p.Types, p.Provincial, p.Quorum, p.Bundles = map[string]string{"soil": "SOIL"}, []string{"bcwh"}, true, true
		p.SetQueues([]string{"SOIL=soil", "CIMISS="})
		p.SetBroker("amqps://mq.{CCCC}.example:5671")
	})
	if _, again := write(t, dir, cleanList); !maps.Equal(first, again) {
		t.Errorf("a run without flags changed the folder, which now remembers:\n%s", again[settingsFile])
	}
	for _, want := range []string{`urls = ["amqps://mq.BCWH.example:5671/%2F"]`, `username = "57494.2"`, `also = ["Q1001"]`, `type = "SOIL"`, `exchange = "X.UP"`} {
		if !strings.Contains(first["57494.toml"], want) {
			t.Errorf("no %s in\n%s", want, first["57494.toml"])
		}
	}
}

func TestAQueueIsAddedAndDroppedWithoutNamingTheOthers(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "network")
	var notes string
	var files map[string]string
	for _, spec := range []string{"SUN=radiation-*", "NORTH=province:ENMI", "SUN="} {
		notes, files = rewrite(t, dir, PasswordChanges{}, func(p *Topology) { p.SetQueues([]string{spec}) })
	}
	if national := files["BABJ.json"]; !strings.Contains(national, "Q.OBS.BABJ.NORTH") || strings.Contains(national, "Q.OBS.BABJ.SUN") {
		t.Error(national)
	}
	if !strings.Contains(notes, "delete each once it is empty: Q.OBS.BABJ.SUN") || !strings.Contains(files["BABJ.sh"], "Queues = [],") {
		t.Errorf("a queue that may hold bulletins must be left to a person: %s\n%s", notes, files["BABJ.sh"])
	}
}

func TestAFolderWithoutItsFlagsIsNotPointedAtLocalhost(t *testing.T) {
	for national, refused := range map[string]bool{"amqp://mq.example/BABJ": true, DefaultTopology().National: false} {
		dir := filepath.Join(t.TempDir(), "network")
		rewrite(t, dir, PasswordChanges{}, func(p *Topology) { p.National = national })
		if err := os.Remove(filepath.Join(dir, settingsFile)); err != nil {
			t.Fatal(err)
		}
		plan, err := Remembered(dir)
		if err == nil {
			_, err = plan.Write(dir, mustRead(t, cleanList), PasswordChanges{})
		}
		if (err != nil) != refused {
			t.Errorf("%s: %v", national, err)
		}
	}
}

func TestAStationThatReturnsIsNoLongerRemoved(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "network")
	_, before := write(t, dir, cleanList)
	_, gone := write(t, dir, strings.Replace(cleanList, "01001,ENMI,N,\n", "", 1))
	if script := gone["ENMI.sh"]; gone["01001.toml"] != "" || !strings.Contains(script, `Logins = [<<"01001"`) || !strings.Contains(script, `Shovels = [<<"up"`) {
		t.Errorf("after a province's last station left:\n%s", script)
	}
	_, back := write(t, dir, cleanList)
	for _, name := range []string{"ENMI.sh", "ENMI.json", "BABJ.sh", "BABJ.json", "01001.password"} {
		if back[name] != before[name] {
			t.Errorf("%s is now\n%s", name, back[name])
		}
	}
}

func TestAPasswordChangeThatCannotBeMeantIsRefused(t *testing.T) {
	for _, changes := range []PasswordChanges{{New: []string{"Q1001"}}, {New: []string{"57494.2"}}, {EndOld: []string{"57494"}}} {
		if _, err := DefaultTopology().Write(t.TempDir(), mustRead(t, cleanList), changes); err == nil {
			t.Errorf("%+v was taken", changes)
		}
	}
}

func TestAnEndedPasswordIsInNoFile(t *testing.T) {
	dir, users := filepath.Join(t.TempDir(), "network"), []string{"57494", "shovel.BCWH", "receiver.BABJ"}
	_, before := rewrite(t, dir, PasswordChanges{}, unchanged)
	_, after := rewrite(t, dir, PasswordChanges{New: users, EndOld: users}, unchanged)
	for _, user := range users {
		password := strings.TrimSpace(before[user+".password"])
		for name, text := range after {
			if strings.Contains(text, password) || strings.Contains(text, hashPassword(password)) {
				t.Errorf("%s has the old password of %s", name, user)
			}
		}
	}
}

func TestEveryQueueNamesItsTypeAndNoPlainConsumersQueueTakesBundles(t *testing.T) {
	for _, quorum := range []bool{false, true} {
		plan := DefaultTopology()
		plan.Quorum, plan.Bundles, plan.ReceiverQueue, plan.Provincial, plan.Queues = quorum, true, true, []string{All}, []string{"ALL=*"}
		brokers, err := plan.plan(groupByProvince(mustRead(t, cleanList)), "BABJ")
		if err != nil {
			t.Fatal(err)
		}
		for cccc, d := range brokers {
			for _, q := range d.Queues {
				arguments := q["arguments"].(object)
				if kind := arguments["x-queue-type"]; kind == nil || kind == "quorum" && (!quorum || arguments["x-max-priority"] != nil) {
					t.Errorf("%s has %v", cccc, q)
				}
			}
			for _, b := range d.Bindings {
				if b.Source == "X.OBS.BUNDLES" && !slices.Contains([]string{"Q.OBS.BABJ.BUNDLES", "Q.OBS." + cccc + ".centre.receiver"}, b.Destination) {
					t.Errorf("%s has %+v", cccc, b)
				}
			}
		}
	}
}
