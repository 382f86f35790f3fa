package cli

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

func TestListChoosesByTimeKindSinkAndState(t *testing.T) {
	t.Parallel()
	d := started(t, archive+reader)
	submitFrames(d, 0, 10)
	d.MustRun("submit", d.WriteFile("notes.txt", []byte("the mast was greased")))
	submitBroken(t, d)
	archived(t, d)
	d.MustRun("tail", "--sink", "reader", "-n", "1")

	at := func(minute int, zone *time.Location) string {
		return rig.FirstFrame.Add(time.Duration(minute) * time.Minute).In(zone).Format("2006-01-02 15:04")
	}
	for want, args := range map[int][]string{
		12: nil,
		10: {"--owed", "--sink", "reader"},
		11: {"--kind", "Surface-*"},
		4:  {"--from", at(2, time.UTC), "--to", at(5, time.UTC)},
		3:  {"--from", at(2, simulator.Beijing), "--to", at(4, simulator.Beijing), "--timezone", "Asia/Shanghai"},
		2:  {"--newest", "2"},
		1:  {"--held"},
		0:  {"--owed", "--sink", "archive"},
	} {
		if got := column(t, d.MustRun(append([]string{"list", "--json"}, args...)...), "uuid"); len(got) != want {
			t.Errorf("list %v gave %d, want %d", args, len(got), want)
		}
	}
	expect(t, d.Run("list", "--from", at(9, time.UTC)), 0, "UTC was assumed", "delivered to archive; owed to reader", "held: ", "checksum")
	expect(t, d.Run("list", "--kind", "surface-minuet"), 1, `did you mean "surface-minute"?`)
	expect(t, d.Run("list", "--sink", "archve"), 1, `did you mean "archive"?`)
	expect(t, d.Run("list", "--from", "02/01/2027"), 1, "day first or month first")
	expect(t, d.Run("list", "--from", "today", "--to", "yesterday"), 1, "later than")
}

func TestStoppedDaemonsSpoolGivesTheSameListAndExport(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, reader)
	expect(t, d.Run("list"), 1, "has not yet run")
	submitFrames(d.Start(), 0, 5)
	d.MustRun("command", "@ping")
	view := func() []string {
		return append(column(t, d.MustRun("export"), "body"), d.MustRun("list"), d.MustRun("list", "--commands"))
	}
	running := view()
	d.Kill()
	if stopped := view(); !slices.Equal(stopped, running) || len(running) < 7 {
		t.Errorf("running:\n%v\nstopped:\n%v", running, stopped)
	}
	expect(t, d.Run("resend", "--held"), 1, "not running")
}

func TestExportCarriedToAnotherGatewayIsSentOnceWithItsUUIDs(t *testing.T) {
	t.Parallel()
	cutOff, town := started(t, reader), started(t, "[station]\nid = '57000'\nprovince = 'BEPK'"+archive)
	submitFrames(cutOff, 0, 20)
	cutOff.MustRun("submit", cutOff.WriteFile("photo.bin", []byte{0xff, 0, 0xfe, '\n'}))
	cutOff.Stop()
	stick := town.Path("stick.jsonl")
	expect(t, cutOff.Run("export", "--owed", "-o", stick), 0, "Exported 21 bulletins")
	expect(t, cutOff.Run("export", "-o", stick), 1, "exists")
	exported, err := os.ReadFile(stick)
	rig.Must(t, err)

	expect(t, town.Run("submit", stick), 0, "21 accepted")
	town.Stop()
	windows, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(bytes.ReplaceAll(exported, []byte("\n"), []byte("\r\n\r\n")))
	rig.Must(t, err)
	expect(t, town.Start().Run("submit", town.WriteFile("copy.txt", windows)), 0, "0 accepted, 21 already here")

	delivered := archived(t, town)
	for _, member := range []string{"UUID", "IIIII", "CCCC", "body", "body_base64"} {
		got, want := column(t, delivered, member), column(t, string(exported), member)
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%s: delivered %v, exported %v", member, got, want)
		}
	}
}

func TestDamagedExportLosesOnlyItsDamagedLines(t *testing.T) {
	t.Parallel()
	from, to := started(t, reader), started(t, archive)
	submitFrames(from, 0, 6)
	submitBroken(t, from)
	lines := slices.Collect(strings.Lines(from.MustRun("export")))
	lines[0], lines[3] = lines[0][200:], strings.Replace(lines[3], "AAA", "AAB", 1)
	r := to.Run("submit", to.WriteFile("stick.jsonl", []byte(strings.Join(lines, ""))))
	expect(t, r, 1, "line 1: cut off", "line 4: ", "1 held", "2 damaged lines")
	if got := column(t, archived(t, to), "UUID"); len(got) != 4 {
		t.Errorf("delivered %v", got)
	}
}

func TestSubmitRefusesWhatItCannotTakeAndGoesOn(t *testing.T) {
	t.Parallel()
	d := started(t, archive)
	name, body := simulator.Station{ID: rig.Station}.File("radiation-hourly", rig.FirstFrame.Truncate(time.Hour))
	r := d.Run("submit", "absent", d.WriteFile("empty", nil), d.WriteFile("huge", make([]byte, 8<<20+1)), d.Mkdir("folder"), d.WriteFile(name, body))
	expect(t, r, 1, "absent: ", "empty: it is empty", "limit of 8 MiB", "is a directory", name+": 1 accepted")
	expect(t, d.Run("submit", name), 0, "1 already here")
	expect(t, d.Run("submit", "--format", "cma", name), 1, "no cma bulletin")
	expect(t, d.Run("submit", "--kind", "metdata", name), 1, `did you mean "metadata"?`)
	if delivered := archived(t, d); !slices.Equal(column(t, delivered, "body"), []string{string(body)}) || column(t, delivered, "kind")[0] != "radiation-hourly" {
		t.Errorf("delivered %s", delivered)
	}
}

func TestResendKeepsUUIDsAndReleasesWhatIsHeld(t *testing.T) {
	t.Parallel()
	d := started(t, archive)
	submitFrames(d, 0, 3)
	submitBroken(t, d)
	first := column(t, archived(t, d), "UUID")
	expect(t, d.Run("resend"), 1, "say what to resend")
	expect(t, d.Run("resend", "--held", "--via", "archiv"), 1, `did you mean "archive"?`)
	expect(t, d.Run("resend", "--kind", "surface-*"), 0, "Queued 3 bulletins")
	if got := column(t, archived(t, d), "UUID"); !slices.Equal(got, slices.Concat(first, first)) {
		t.Errorf("delivered %v", got)
	}
	expect(t, d.Run("resend", "--held"), 0, "Queued 0 bulletins.", "Still held: 1 damaged bulletin.")
	expect(t, d.Run("resend", "--damaged"), 0, "Queued 1 bulletin.")
	if got := column(t, archived(t, d), "aux.damaged"); len(got) != 7 || got[5] != "<nil>" || !strings.Contains(got[6], "checksum") || d.Status().Spool.Held != 0 {
		t.Errorf("delivered %v", got)
	}
}

func TestRemovedSinksBacklogIsShownAndHandedOver(t *testing.T) {
	t.Parallel()
	d := started(t, reader)
	submitFrames(d, 0, 4)
	d.WriteConfig(archive)
	expect(t, d.Run("reload"), 0, "Stopped: sink reader", "still owed 4 bulletins")
	expect(t, d.Run("status"), 1, "REMOVED", "--via")
	expect(t, d.Run("resend", "--sink", "reader", "--via", "archive"), 0, "Queued 4 bulletins")
	if got := column(t, archived(t, d), "UUID"); len(got) != 4 {
		t.Errorf("delivered %v", got)
	}
	expect(t, d.Run("status"), 0)
}

func TestDropAsksAndDropsOnlyWhatItShowed(t *testing.T) {
	t.Parallel()
	d := started(t, reader)
	submitFrames(d, 0, 5)
	submitBroken(t, d)
	expect(t, d.Run("drop", "--yes"), 1, "say what to drop")
	expect(t, d.Run("drop", "--yes", "--owed", "--to", ""), 1, "not a time")
	expect(t, d.Run("drop", "--yes", "--owed", "--sink", ""), 1, "--sink is empty")
	expect(t, d.Run("drop", "--owed"), 1, "5 surface-minute", "nothing was dropped")
	expect(t, d.Run("drop", "--owed", "--dry-run", "--yes"), 0, "5 undelivered bulletins")

	s := onTerminal(t, d, "drop", "--sink", "reader")
	s.await("Drop them?")
	submitFrames(d, 5, 2)
	s.answer("Drop them?", "y")
	expect(t, s.finish(), 0, "Dropped 5 bulletins")
	d.Kill()
	if status := d.Start().Status(); status.Sink("reader").Backlog != 2 || status.Spool.Held != 1 {
		t.Errorf("the status is %s", status.JSON)
	}
	expect(t, d.Run("drop", "--held", "--yes"), 0, "Dropped 1 bulletin.")
}

func TestTailOfAPullSinkGoesOnWhereItStopped(t *testing.T) {
	t.Parallel()
	d := started(t, reader+"rename_headers = { UUID = 'id' }")
	submitFrames(d, 0, 7)
	lines := d.MustRun("tail", "--sink", "reader", "-n", "3")
	d.Stop()
	lines += d.Start().MustRun("tail", "--sink", "reader", "-n", "4")
	if got, want := column(t, lines, "id"), column(t, d.MustRun("list", "--json"), "uuid"); !slices.Equal(got, want) {
		t.Errorf("read %v, stored %v", got, want)
	}
	d.WaitStatus("nothing to be owed", rig.Status.Drained)
	expect(t, d.Run("tail", "--sink", "other"), 1, `type = "pull"`)
}

func TestBulletinsCannotCommandTheTerminal(t *testing.T) {
	t.Parallel()
	d := started(t, reader)
	const controls = "\x1b]0;title\x07\u009b2J"
	path := d.WriteFile("odd"+controls, []byte("MARK"+controls))
	follower := onTerminal(t, d, "tail", "-n", "1")
	rig.Eventually(t, "tail to show one", func() bool { d.MustRun("submit", path); return strings.Contains(follower.text(), "MARK") })
	d.Run("command", "ODD"+controls)
	screens := follower.finish().Stdout
	for _, args := range [][]string{{"export"}, {"list", "--json"}, {"list", "--commands"}, {"submit", path}, {"tail", "--sink", "reader", "-n", "1"}} {
		screens += onTerminal(t, d, args...).finish().Stdout
	}
	if strings.Contains(screens, "\x1b]") || strings.ContainsAny(screens, "\x07\u009b") || !strings.Contains(screens, `MARK\x1b]0;title`) {
		t.Errorf("the terminal got %q", screens)
	}
	if got := column(t, d.MustRun("export", "--kind", "other"), "body")[0]; got != "MARK"+controls {
		t.Errorf("a pipe got %q", got)
	}
}

func TestCommandReachesTheDeviceAndIsOnRecord(t *testing.T) {
	t.Parallel()
	port := rig.NewPty(t)
	device := simulator.NewLine(simulator.Options{Station: simulator.Station{ID: rig.Station}})
	go device.Serve(t.Context(), port.Device) //nolint:errcheck // it ends with the test
	d := started(t, port.Input("aws")+"dialect = 'plain'\npoll = '0'\nbackfill = '0'"+archive)
	expect(t, d.Run("command", "READDATA"), 0, "BG,57494,")
	expect(t, d.Run("command", "RESTORE"), 1, "refused", "allow")
	if slices.Contains(device.Commands(), "RESTORE") {
		t.Error("a refused command reached the device")
	}
	journal := d.MustRun("list", "--commands", "--json")
	if !slices.Equal(column(t, journal, "state"), []string{"done", "refused"}) || column(t, journal, "who")[0] == "unknown user" {
		t.Errorf("the journal is %s", journal)
	}
	expect(t, d.Run("list", "--commands", "-n", "1"), 0, "WHO", "RESTORE", "1 command.")
}
