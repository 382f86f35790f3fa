package file

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/plugins"
)

func save(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// scanOnce returns the commands that one look at the folder finds; take answers with refusal.
func scanOnce(t *testing.T, dir string, before waiting, refusal error) (taken []plugins.Command, after waiting) {
	t.Helper()
	after, err := dropFolder{dir}.scan(t.Context(), before, func(c plugins.Command) error {
		taken = append(taken, c)
		return refusal
	})
	if !errors.Is(err, refusal) {
		t.Fatal(err)
	}
	return taken, after
}

func TestCommandReadsTheSameFromAnyEditor(t *testing.T) {
	const line = "DATETIME,2027-01-01,13:30:00"
	wide := "\xff\xfe" + strings.Join(strings.Split("Receiver: aws\r\n"+line+"\r\n", ""), "\x00") + "\x00"
	for _, text := range []string{
		"Receiver: aws\n" + line + "\n",
		"\ufeffReceiver: aws\r\n\r\n" + line + "\r\n\r\n",
		"# set the clock\r RECEIVER : aws \r\t" + line + " \r",
		wide,
	} {
		dir := t.TempDir()
		path := save(t, dir, "clock.txt", text)
		saved := time.Date(2027, 1, 1, 5, 30, 0, 0, time.UTC)
		if err := os.Chtimes(path, saved, saved); err != nil {
			t.Fatal(err)
		}
		taken, _ := scanOnce(t, dir, nil, nil)
		if len(taken) != 1 || string(taken[0].Body) != line || taken[0].Headers["Receiver"] != "aws" ||
			taken[0].Headers["SendTime"] != "2027-01-01 05:30:00.000" {
			t.Errorf("%q gave %q", text, taken)
		}
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%q was not deleted", text)
		}
	}
}

func TestFileThatWasNotJournalledComesAgainUnderTheSameUUID(t *testing.T) {
	dir := t.TempDir()
	save(t, dir, "a", "READDATA\n")
	first, _ := scanOnce(t, dir, nil, errors.New("the journal is full"))
	again, _ := scanOnce(t, dir, nil, nil)
	if err := os.Chtimes(save(t, dir, "a", "READDATA\n"), time.Time{}, time.Now().Add(time.Second)); err != nil {
		t.Fatal(err)
	}
	savedAnew, _ := scanOnce(t, dir, nil, nil)
	if id := first[0].Headers["UUID"]; id == "" || again[0].Headers["UUID"] != id || savedAnew[0].Headers["UUID"] == id {
		t.Errorf("got %q, then %q, then %q", first, again, savedAnew)
	}
}

func TestHalfWrittenCommandWaitsAndKeepsItsPlace(t *testing.T) {
	dir := t.TempDir()
	save(t, dir, "1", "DATETIME,2027-01-01,13:3")
	save(t, dir, "2", "READDATA\n")
	taken, unfinished := scanOnce(t, dir, nil, nil)
	if len(taken) > 0 {
		t.Fatalf("took %q", taken)
	}
	unfinished["1"] = fileState{unfinished["1"].info, time.Now().Add(-quiet)}
	if taken, _ = scanOnce(t, dir, unfinished, nil); len(taken) != 2 || taken[0].Origin != "file 1" {
		t.Errorf("once it was quiet, took %q", taken)
	}
}

func TestEditorsOwnFilesAreNoCommands(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{".a.swp", "a~", "#a#", "~$a.txt", "a.TMP", "Thumbs.db"} {
		save(t, dir, name, "RESET\n")
	}
	save(t, dir, "New Text Document.txt", "")
	if err := os.Symlink(filepath.Join(dir, "a~"), filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	if taken, unfinished := scanOnce(t, dir, nil, nil); len(taken)+len(unfinished) > 0 {
		t.Errorf("took %q, and waits for %v", taken, unfinished)
	}
}

func TestSecondLineAndLongFileReachTheGatewayToBeRefused(t *testing.T) {
	dir := t.TempDir()
	save(t, dir, "1", "READDATA\r\nRESET\r\n")
	save(t, dir, "2", "READDATA"+strings.Repeat("\n", 1<<20)+"RESET\n")
	taken, _ := scanOnce(t, dir, nil, nil)
	if len(taken) != 2 || string(taken[0].Body) != "READDATA\nRESET" || len(taken[1].Body) <= plugins.MaxCommand {
		t.Errorf("took %.40q", taken)
	}
}

func TestReceiveSeesFilesAsTheyCome(t *testing.T) {
	dir := t.TempDir()
	save(t, dir, "first", "@ping\n")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var bodies []string
	_ = dropFolder{dir}.Receive(ctx, func(c plugins.Command) error {
		if bodies = append(bodies, string(c.Body)); len(bodies) == 1 {
			save(t, dir, "second", "@status") // as Notepad saves it
		} else {
			cancel()
		}
		return nil
	})
	if !slices.Equal(bodies, []string{"@ping", "@status"}) {
		t.Errorf("took %q", bodies)
	}
}

func FuzzParseCommandInventsNothing(f *testing.F) {
	f.Add("UUID: 1\r\n\r\nREADDATA\nUUID: 2")
	f.Fuzz(func(t *testing.T, text string) {
		c, ended := parseCommand(text)
		for line := range strings.SplitSeq(string(c.Body), "\n") {
			if !strings.Contains(text, line) {
				t.Errorf("%q gave %q", text, c.Body)
			}
		}
		if ended && !strings.ContainsAny(text, "\r\n") {
			t.Errorf("%q has no line end", text)
		}
	})
}
