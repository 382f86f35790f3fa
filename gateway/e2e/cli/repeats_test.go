package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

const hourlyFile = "Z_SURF_I_57494_20270101080000_O_AWS_FTM.txt"

func report(value string) []byte { return []byte("57494 " + value + "=\r\nNNNN\r\n") }

func folderInput(name, settings string) string {
	return fmt.Sprintf("\n[input.%[1]s]\ntype = 'files'\ndir = '%[1]s'\nquiet = '200ms'\nrescan = '200ms'\n%s\n", name, settings)
}

// handOver puts a file in a watched folder, and waits until the gateway has deleted it.
func handOver(t *testing.T, d *rig.Daemon, name string, content []byte) {
	t.Helper()
	path := d.WriteFile(name, content)
	rig.Eventually(t, name+" to be taken", func() bool { _, err := os.Stat(path); return os.IsNotExist(err) })
}

func TestBulletinAtTwoInputsReachesTheSinksOfEachOnce(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, folderInput("bench", "after = 'delete'")+folderInput("field", "after = 'delete'")+
		archive+"exclude = ['input:bench']\n"+reader)
	d.Mkdir("bench")
	d.Mkdir("field")
	handOver(t, d.Start(), "bench/"+hourlyFile, report("1"))
	handOver(t, d, "field/"+hourlyFile, report("1"))
	d.Stop()
	handOver(t, d.Start(), "field/"+hourlyFile, report("1"))

	if owed := d.Status().Sink("reader").Backlog; owed != 1 || d.Status().Sink("archive").Delivered != 0 {
		t.Errorf("a sink got it twice:\n%s", d.Status().JSON)
	}
	if got := column(t, archived(t, d), "input"); !slices.Equal(got, []string{"field"}) {
		t.Errorf("the archive got it from %v", got)
	}
}

func TestEqualTimedLinesAtTwoInputsAreTwoReadings(t *testing.T) {
	t.Parallel()
	const gauge = "format = 'lines'\npattern = '^(?P<time>\\d{14})'\ntimezone = 'UTC'"
	d := rig.NewDaemon(t, folderInput("north", gauge)+folderInput("south", gauge)+archive)
	for _, name := range []string{"north/rain.csv", "south/rain.csv", "south/spare/rain.csv"} {
		d.WriteFile(name, []byte("20270101080000,0.0\n"))
	}
	d.Start().WaitStatus("all to be read", func(s rig.Status) bool {
		north, south := s.Input("north"), s.Input("south")
		return north.Accepted+north.Repeats+south.Accepted+south.Repeats == 3
	})
	if ids := slices.Sorted(slices.Values(column(t, archived(t, d), "DataID"))); len(slices.Compact(ids)) != 3 {
		t.Errorf("the DataIDs are %v", ids)
	}
}

func TestFileThatIsCorrectedAndPutBackEndsOnItsFirstContent(t *testing.T) {
	t.Parallel()
	for name, hand := range map[string]func(*testing.T, *rig.Daemon, []byte){
		"deleted once sent": func(t *testing.T, d *rig.Daemon, body []byte) { handOver(t, d, "in/"+hourlyFile, body) },
		"submitted":         func(_ *testing.T, d *rig.Daemon, body []byte) { d.MustRun("submit", d.WriteFile(hourlyFile, body)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := rig.NewDaemon(t, folderInput("in", "after = 'delete'")+archive)
			d.Mkdir("in")
			d.Start()
			for i, value := range []string{"A", "A", "B", "A", "A", "B"} {
				if hand(t, d, report(value)); i == 2 {
					d.Stop()
					d.Start()
				}
			}
			got, values := archived(t, d), ""
			for _, body := range column(t, got, "body") {
				values += strings.Fields(body)[1]
			}
			ids := column(t, got, "DataID")
			if values != "A=B=A=B=" || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != 4 {
				t.Errorf("delivered %s as %v", values, ids)
			}
			if first := "a79ac0ee5755e3256b192a50376a0ab2"; ids[0] != first {
				t.Errorf("the first DataID is %s, and was %s in release 0.0.136", ids[0], first)
			}
		})
	}
}

func TestFrameKeepsItsDataIDAndIsSentOnceWhereverItIsRead(t *testing.T) {
	t.Parallel()
	const frame = "BG,57494,01,YTMP,000,20270101080000,001,001,01,AAA,0052,0,z,0,3285,ED\r\n"
	d := rig.NewDaemon(t, folderInput("in", "format = 'cma'")+archive)
	d.WriteFile("in/a.log", []byte(frame+frame))
	d.Start().WaitStatus("both to be read", func(s rig.Status) bool { return s.Input("in").Repeats == 1 })
	expect(t, d.Run("submit", "--format", "cma", d.WriteFile("b.log", []byte(frame))), 0, "1 already here")
	if ids := column(t, archived(t, d), "DataID"); !slices.Equal(ids, []string{"9bf21dae24bd7a3e0a017d40ec3225ae"}) {
		t.Errorf("the DataIDs are %v", ids)
	}
}

func TestBacklogHandedToAFallbackReachesItThoughItsPrimaryConfirmsFirst(t *testing.T) {
	t.Parallel()
	const old = "\n[sink.old]\ntype = 'pull'\n"
	outbox := func(after string) string { return archive + "fallback_for = 'reader'\nafter = '" + after + "'\n" }
	d := started(t, old+reader+outbox("1h"))
	submitFrames(d, 0, 50)
	expect(t, d.Run("resend", "--sink", "old", "--via", "archive"), 0, "Queued 50")
	d.MustRun("tail", "--sink", "reader", "-n", "50")
	d.WaitStatus("the primary to confirm", func(s rig.Status) bool { return s.Sink("reader").Backlog == 0 })
	if owed := d.Status().Sink("archive").Backlog; owed != 50 {
		t.Fatalf("the fallback is owed %d", owed)
	}
	d.WriteConfig(reader + outbox("1s"))
	d.MustRun("reload")
	if got := column(t, archived(t, d), "UUID"); len(got) != 50 {
		t.Errorf("the fallback got %d", len(got))
	}
}

func TestResendOfWhatIsHeldReleasesOnlySoundBulletins(t *testing.T) {
	t.Parallel()
	d := started(t, archive+"match = ['status']\n")
	submitBroken(t, d)
	expect(t, d.Run("submit", "--format", "cma", capture(d, 0, 2)), 1, "2 held")
	if damaged := column(t, d.MustRun("list", "--damaged", "--json"), "held"); len(damaged) != 1 {
		t.Errorf("list --damaged gives %v", damaged)
	}
	expect(t, d.Run("resend", "--held", "--via", "archive"), 0, "Queued 2 bulletins.", "1 damaged")
	if got := archived(t, d); strings.Contains(got, "AAB") || strings.Contains(got, "aux.damaged") || d.Status().Spool.Held != 1 {
		t.Errorf("delivered %s", got)
	}
}
