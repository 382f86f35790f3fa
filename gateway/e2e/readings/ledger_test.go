package readings

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// envelope is what a consumer reads of a bulletin.
type envelope struct {
	UUID, DataID, Input, Body string
	Path                      string `json:"filePath"`
}

var rotationSuffix = regexp.MustCompile(`\.\d+$`)

// source names the line or file that a bulletin came from.
func (e envelope) source() string {
	return filepath.Join(e.Input, rotationSuffix.ReplaceAllString(e.Path, ""))
}

// tally counts the readings of one source that have one body.
type tally struct {
	written int
	kept    int // by a consumer that drops repeats by UUID and by DataID
	sent    int // under distinct UUIDs
	doubted int // how many copies are allowed, since the gateway could not know whether they were new
	surplus int // copies that were kept in earlier rounds, and so cannot make up for a later hole
}

// account is the ledger of one line or file.
type account struct {
	sink    string
	tallies map[string]*tally
	held    map[string]int // the pieces of readings that must be held
	newest  string         // the body that the consumer kept last
	current string         // for a whole file, the body on which the consumer must end
	steps   []string
}

func (a *account) of(body string) *tally {
	if a.tallies[body] == nil {
		a.tallies[body] = &tally{}
	}
	return a.tallies[body]
}

// missing lists what the consumer has yet to get.
func (a *account) missing() (problems []string) {
	for body, n := range a.tallies {
		if lack := n.written + n.surplus - n.kept; lack > 0 {
			problems = append(problems, fmt.Sprintf("%d of %d readings of %s never arrived", lack, n.written, brief(body)))
		}
	}
	if a.current != "" && a.newest != a.current {
		problems = append(problems, fmt.Sprintf("the consumer ends on %s, but the file holds %s", brief(a.newest), brief(a.current)))
	}
	return problems
}

// excess lists what the consumer should not have got.
func (a *account) excess() (problems []string) {
	for body, n := range a.tallies {
		if n.written == 0 && n.sent > 0 {
			problems = append(problems, brief(body)+" arrived, and nobody wrote it")
		} else if n.sent > n.written+n.doubted {
			problems = append(problems, fmt.Sprintf("%s was written %d times and sent %d times, with %d in doubt", brief(body), n.written, n.sent, n.doubted))
		}
	}
	return problems
}

func brief(body string) string { return fmt.Sprintf("%q", body[max(len(body)-70, 0):]) }

// ledger compares what the sources wrote with what reached the sinks.
type ledger struct {
	t        *testing.T
	daemon   *rig.Daemon
	accounts map[string]*account
	offsets  map[string]int  // how much of each sink's file has been read
	seen     map[string]bool // each sink's UUIDs and DataIDs
}

func (l *ledger) open(source, sink string) *account {
	l.accounts[source] = &account{sink: sink, tallies: map[string]*tally{}, held: map[string]int{}}
	return l.accounts[source]
}

// consume enters what has reached the sinks since it was last called.
func (l *ledger) consume() {
	names, err := filepath.Glob(l.daemon.Path("out/*/*.jsonl"))
	rig.Must(l.t, err)
	for _, name := range names {
		content, err := os.ReadFile(name)
		rig.Must(l.t, err)
		for line := range bytes.Lines(content[l.offsets[name] : bytes.LastIndexByte(content, '\n')+1]) {
			var e envelope
			rig.Must(l.t, json.Unmarshal(line, &e))
			l.offsets[name] += len(line)
			l.enter(filepath.Base(filepath.Dir(name)), e)
		}
	}
}

func (l *ledger) enter(sink string, e envelope) {
	a := l.accounts[e.source()]
	if a == nil || a.sink != sink {
		l.t.Errorf("sink %s got %s from %s, which is not for it", sink, brief(e.Body), e.source())
		return
	}
	uuid, dataID := sink+" UUID "+e.UUID, sink+" DataID "+e.DataID
	if l.seen[uuid] {
		return
	}
	if a.of(e.Body).sent++; !l.seen[dataID] {
		a.of(e.Body).kept++
		a.newest = e.Body
	}
	l.seen[uuid], l.seen[dataID] = true, true
}

// unheld returns a check that lists the pieces that should be held by now, and are not.
func (l *ledger) unheld() func(*account) []string {
	held := map[*account][]string{}
	for line := range strings.Lines(l.daemon.MustRun("export", "--held")) {
		var e envelope
		rig.Must(l.t, json.Unmarshal([]byte(line), &e))
		a := l.accounts[e.source()]
		held[a] = append(held[a], strings.TrimRight(e.Body, "\r\n"))
	}
	return func(a *account) (problems []string) {
		for piece, want := range a.held {
			for _, body := range held[a] {
				// A TOA5 row is held under its header.
				if body == piece || strings.HasSuffix(body, "\n"+piece) {
					want--
				}
			}
			if want > 0 {
				problems = append(problems, "the piece "+brief(piece)+" is not held")
			}
		}
		return problems
	}
}

// passes reports whether a check finds nothing in any account.
func (l *ledger) passes(check func(*account) []string) bool {
	for _, a := range l.accounts {
		if len(check(a)) > 0 {
			return false
		}
	}
	return true
}

// report ends the test if a check finds something, and shows the steps that led to it.
func (l *ledger) report(check func(*account) []string) {
	for _, source := range slices.Sorted(maps.Keys(l.accounts)) {
		a := l.accounts[source]
		if problems := check(a); len(problems) > 0 {
			slices.Sort(problems)
			l.t.Errorf("%s:\n  %s\nits last steps:\n  %s", source,
				strings.Join(problems, "\n  "), strings.Join(a.steps[max(len(a.steps)-10, 0):], "\n  "))
		}
	}
	if l.t.Failed() {
		l.t.FailNow()
	}
}

// closeRound sets the copies so far aside, and returns the totals.
func (l *ledger) closeRound() (written, copies, held int) {
	for _, a := range l.accounts {
		for _, n := range a.tallies {
			n.surplus = max(n.kept-n.written, 0)
			written, copies = written+n.written, copies+max(n.sent-n.written, 0)
		}
		for _, n := range a.held {
			held += n
		}
	}
	return written, copies, held
}
