package commands

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/config"
	"stationgate/plugins"
)

const (
	setClock = "DATETIME,2027-01-01,13:30:00"
	year     = 365 * 24 * time.Hour
)

func TestOnlyWhatIsPermittedAndFreshReachesTheDevice(t *testing.T) {
	sentAgo := func(d time.Duration) string { // a bubble's clock starts in 2000
		return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(-d).Format(plugins.TimeLayout)
	}
	for name, c := range map[string]struct {
		state, line string
		headers     []string
	}{
		"a read":                             {Done, "READDATA", nil},
		"a read without SendTime":            {Done, "READDATA", []string{"SendTime", ""}},
		"a read while the PC is in the past": {Done, "READDATA", []string{"SendTime", sentAgo(-57 * year)}},
		"a read that lives for ever":         {Done, "READDATA", []string{"SendTime", sentAgo(year), "lifeCycle", "0"}},
		"a stale read":                       {Expired, "READDATA", []string{"SendTime", sentAgo(601 * time.Second)}},
		"an allowed change":                  {Done, setClock, []string{"SendTime", sentAgo(599 * time.Second)}},
		"a change with a long life":          {Done, setClock, []string{"SendTime", sentAgo(time.Hour), "lifeCycle", "7200"}},
		"a sender slightly ahead":            {Done, setClock, []string{"SendTime", sentAgo(-5 * time.Second)}},
		"a SendTime with a zone":             {Done, setClock, []string{"SendTime", "2000-01-01T08:00:00.000+08:00"}},
		"a stale change":                     {Expired, setClock, []string{"SendTime", sentAgo(time.Minute), "lifeCycle", "59"}},
		"a stale change with lifeCycle 0":    {Expired, setClock, []string{"SendTime", sentAgo(time.Hour), "lifeCycle", "0"}},
		"a change while the PC is far ahead": {Expired, setClock, []string{"SendTime", sentAgo(72 * year)}},
		"a change while the PC is behind":    {Refused, setClock, []string{"SendTime", sentAgo(-57 * year)}},
		"a change without SendTime":          {Refused, setClock, []string{"SendTime", ""}},
		"a garbled SendTime":                 {Refused, "READDATA", []string{"SendTime", "yesterday"}},
		"a negative lifeCycle":               {Refused, "READDATA", []string{"lifeCycle", "-1"}},
		"a change that is not allowed":       {Refused, "SETCOM,1200,8,N,1", nil},
		"a prefix of an allowed word":        {Refused, "DATE,2027-01-01", nil},
		"a factory reset":                    {Refused, "RESTORE", nil},
		"a second line":                      {Refused, setClock + "\r\nRESTORE", nil},
		"a line feed with the top bit set":   {Refused, setClock + "\u010aRESTORE", nil},
		"an oversized one":                   {Refused, "DATETIME," + strings.Repeat("1", plugins.MaxCommand), nil},
		"an empty one":                       {Refused, " ", nil},
		"no UUID":                            {Refused, "READDATA", []string{"UUID", ""}},
		"another station's":                  {Refused, "READDATA", []string{"IIIII", "54511"}},
		"a read for a second station":        {Refused, "READDATA", []string{"IIIII", "57495"}},
		"a change for a second station":      {Refused, setClock, []string{"IIIII", "57495"}},
		"the same, with its input named":     {Done, setClock, []string{"IIIII", "57495", "receiver", "aws"}},
		"the station as Receiver":            {Done, "READDATA", []string{"Receiver", "57494"}},
		"an unknown input":                   {Refused, "READDATA", []string{"Receiver", "radar"}},
		"an input without a device":          {Refused, "READDATA", []string{"Receiver", "folder"}},
		"setting the clock from the PC":      {Done, plugins.SyncClock, nil},
		"the same, where it is not allowed":  {Refused, plugins.SyncClock, []string{"Receiver", "ear"}},
		"the same, from a PC that is behind": {Refused, plugins.SyncClock, []string{"SendTime", sentAgo(-time.Hour)}},
		"an unknown verb":                    {Refused, "@reboot", nil},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(s *station) {
				s.take(command("a", c.line, c.headers...))
				if c.state == Done {
					s.want(Done, c.line)
				} else {
					s.want(c.state)
				}
			})
		})
	}
}

func TestReadingFormsFollowTheDialect(t *testing.T) {
	for line, readsIn := range map[string]string{
		"READDATA,160":          "plain addressed terminal",
		"readdata,YTMP,000,160": "plain addressed terminal",
		"DOWN,YTMP,000,2012-07-21,20:00:00,2012-07-24,20:00:00": "plain addressed terminal",
		"DMGD 2022-10-09 10:00 2022-10-09 11:00":                "plain addressed terminal",
		"QZ":                                                    "plain addressed terminal",
		"DI,YTMP,000":                                           "addressed",
		"DI,YTMP,000,":                                          "",
		"QZ,YTMP,000,57495":                                     "",
		"QZ 57495":                                              "",
		"QZ,":                                                   "",
		"RESET":                                                 "",
		"RESTART,YTMP,000":                                      "",
		"READDATA;RESTORE":                                      "",
		"STAT RESTORE":                                          "",
	} {
		for _, dialect := range []string{"plain", "addressed", "terminal"} {
			if got := reads(line, dialect); got != strings.Contains(readsIn, dialect) {
				t.Errorf("%s in the %s dialect: reads = %v", line, dialect, got)
			}
		}
	}
}

func TestACrashAtAnyCommitLeavesOneResultAndAtMostOneWrite(t *testing.T) {
	for commits, state := range []string{Done, Done, Unknown, Done} {
		inBubble(t, func(s *station) {
			s.set(func() { s.commits = commits })
			if err := s.x.Take("province", command("a", setClock)); (err != nil) != (commits == 0) {
				t.Fatalf("with %d commits, Take gave %v", commits, err)
			}
			synctest.Wait()
			s.end()
			s.commits = -1
			s.start()
			s.take(command("A", setClock)) // redelivered
			s.want(state, setClock)
		})
	}
}

func TestAStopWhileTheDeviceThinksGivesUnknown(t *testing.T) {
	inBubble(t, func(s *station) {
		s.set(func() { s.mute = true })
		s.take(command("a", setClock))
		s.take(command("b", "QZ"))
		s.end()
		s.mute = false
		s.start()
		s.want("unknown done", setClock, "QZ")
	})
}

func TestASilentDeviceFailsAndWhatWaitedBehindItCanExpire(t *testing.T) {
	inBubble(t, func(s *station) {
		s.set(func() { s.mute = true })
		s.take(command("a", "READDATA"))
		s.take(command("b", setClock, "lifeCycle", "30"))
		time.Sleep(time.Hour)
		s.want("failed expired", "READDATA")
	})
}

func TestAClockSetBackDoesNotKeepACommandFresh(t *testing.T) {
	inBubble(t, func(s *station) {
		s.set(func() { s.down = true })
		s.take(command("a", setClock))
		s.set(func() { s.down, s.born = false, s.born.Add(-time.Hour) })
		time.Sleep(time.Second)
		s.want(Expired)
	})
}

func TestAChangeFromBeforeTheJournalWentAwayIsNotRun(t *testing.T) {
	inBubble(t, func(s *station) {
		s.x.JournalIsAway()
		s.take(command("a", setClock, "SendTime", ago(time.Minute)))
		s.take(command("b", setClock))
		s.want(Unknown+" "+Done, setClock)
	})
}

func TestACommandThatWaitedForTheDiskIsCheckedAgain(t *testing.T) {
	inBubble(t, func(s *station) {
		s.set(func() { s.commits = 1 })
		s.take(command("a", setClock))
		time.Sleep(time.Hour)
		s.set(func() { s.commits = -1 })
		time.Sleep(time.Minute)
		s.want(Expired)
	})
}

func TestACommandWaitsBrieflyForItsInput(t *testing.T) {
	inBubble(t, func(s *station) {
		s.set(func() { s.down = true })
		s.take(command("a", "QZ"))
		s.take(command("b", "ID"))
		time.Sleep(inputWait + inputWait/2)
		s.set(func() { s.down = false })
		time.Sleep(time.Second)
		s.want("failed done", "ID")
	})
}

func TestEveryLineIsAChangeToAnInputThatGivesNoRules(t *testing.T) {
	inBubble(t, func(s *station) {
		s.cfg.Inputs["other"] = config.Input{Allow: []string{"get", "DATETIME"}}
		for _, line := range []string{"READDATA", plugins.SyncClock, "GET 1"} {
			s.take(command(line, line, "Receiver", "other"))
		}
		s.want("refused refused done", "GET 1")
	})
}

func TestNoRuleMakesSettingTheClockARead(t *testing.T) {
	if onlyReads("@Sync-Clock", &plugins.CommandRules{Reads: []string{".*"}}) {
		t.Error("it would run without being allowed")
	}
}

func TestSeveralDevicesNeedAReceiver(t *testing.T) {
	inBubble(t, func(s *station) {
		s.cfg.Inputs["sun"] = config.Input{Plugin: dialect{name: "addressed"}}
		s.take(command("a", "QZ"))
		s.take(command("b", "QZ,YROS,000", "Receiver", "sun"))
		s.want("refused done", "QZ,YROS,000")
	})
}

func TestTheSitesHeaderNamesAndTimeLayoutAreRead(t *testing.T) {
	inBubble(t, func(s *station) {
		s.cfg.Envelope.TimeLayout = "yyyyMMddHHmmss"
		s.cfg.Sinks["province"] = config.Sink{RenameHeaders: map[string]string{"SendTime": "sent"}}
		s.take(plugins.Command{Body: []byte(setClock), Headers: map[string]string{"uuid": "a", "sent": "20000101000000"}})
		s.want(Done, setClock)
	})
}

func TestCommandsRunInOrderUpToTheLimitOfWaiting(t *testing.T) {
	inBubble(t, func(s *station) {
		s.set(func() { s.down = true })
		var lines []string
		for i := range MaxWaiting + 1 {
			lines = append(lines, fmt.Sprint("READDATA,", i))
			s.take(command(fmt.Sprint(i), lines[i]))
		}
		s.set(func() { s.down = false })
		time.Sleep(time.Second)
		s.want(Refused+strings.Repeat(" done", MaxWaiting), lines[:MaxWaiting]...)
	})
}

func TestTheJournalIsBoundedYetAPrunedUUIDNeverRuns(t *testing.T) {
	inBubble(t, func(s *station) {
		s.take(command("first", setClock))
		for i := range maxEntries {
			s.take(command(fmt.Sprint(i), "@ping"))
		}
		if all := s.x.Recent(0); len(all) != maxEntries || all[maxEntries-1].UUID != "0" {
			t.Fatalf("the journal has %d entries, back to %s", len(all), all[len(all)-1].UUID)
		}
		time.Sleep(keepEntries + time.Hour)
		s.take(command("last", "@ping"))
		s.end()
		s.start()
		if all := s.x.Recent(0); len(all) != 1 {
			t.Fatalf("%d entries outlasted their time", len(all))
		}
		s.take(command("first", setClock))
		s.want(Done+strings.Repeat(" done", maxEntries+1), setClock)
	})
}

func TestADamagedEntryNeitherStopsTheJournalNorRunsAgain(t *testing.T) {
	inBubble(t, func(s *station) {
		s.take(command("a", setClock))
		s.end()
		s.store[(&record{Seq: 1}).key()] = []byte("\x00")
		s.start()
		s.take(command("a", setClock))
		s.take(command("b", "QZ"))
		s.want("done done", setClock, "QZ")
	})
}

func TestRangeVerbsReadTheirArguments(t *testing.T) {
	for line, call := range map[string]string{
		"@resend 2027-01-01T05:00 2027-01-01T06:00":                       "2027-01-01 05:00:00|2027-01-01 06:00:00|[]|province",
		"@resend 2027-01-01 05:00:00 2027-01-01 06:00 surface-*,status":   "2027-01-01 05:00:00|2027-01-01 06:00:00|[surface-* status]|province",
		"@BACKFILL,2027-01-01,2027-01-01":                                 "2027-01-01 00:00:00|2027-01-01 23:59:59|[]|",
		"@backfill 2027-01-01T13:00:00+08:00 202701010600 surface-minute": "2027-01-01 05:00:00|2027-01-01 06:00:00|[surface-minute]|",
		"@resend":                               "",
		"@resend 2027-01-02 2027-01-01":         "",
		"@resend 2027-01-01 2027-01-02 surfaec": "",
	} {
		inBubble(t, func(s *station) {
			if s.take(command("a", line)); call == "" {
				s.want(Refused)
			} else {
				s.want(Done, call)
			}
		})
	}
}

func TestALocalCommandIsJournalledUnderTheSameRules(t *testing.T) {
	inBubble(t, func(s *station) {
		for line, state := range map[string]string{setClock: Done, "RESTORE": Refused, "@status": Done} {
			e, err := s.x.Do(s.t.Context(), line, "", "ann")
			if err != nil || e.State != state || e.Who != "ann" || e.Line != line || e.Reply == "" || e != s.x.Recent(1)[0] {
				t.Errorf("%s gave %+v, %v", line, e, err)
			}
		}
	})
}

func FuzzAnyMessageGivesAPrintableRecord(f *testing.F) {
	f.Add("@resend 2027-01-01 05:00 2027-01-02 [", "id", "2027-01-01 05:00:00.123")
	f.Add("QZ,YTMP,000\x1b[2J", "\x00", "600")
	cfg := config.Default()
	f.Fuzz(func(t *testing.T, body, id, value string) {
		r, fault := read(cfg, "", plugins.Command{Body: []byte(body), Origin: value, Headers: map[string]string{
			"UUID": id, "SendTime": value, "lifeCycle": value, "Receiver": value,
		}})
		if text := fmt.Sprint(r.UUID, r.Line, r.Who, r.Input, fault); strings.ContainsFunc(text, unprintable) || r.UUID == "" {
			t.Fatalf("%q", text)
		}
		if fault == nil && r.Line != strings.Trim(body, " ") {
			t.Fatalf("%q would be written as %q", body, r.Line)
		}
		if reads(r.Line, "plain") && !reads(word(r.Line)+",1", "plain") && strings.ContainsAny(r.Line, ", ") {
			t.Fatalf("%q sets something", r.Line)
		}
		if s, err := parseRange(strings.Fields(body), cfg.Kinds); err == nil && s.To.Before(s.From) {
			t.Fatalf("%q gave %v", body, s)
		}
	})
}
