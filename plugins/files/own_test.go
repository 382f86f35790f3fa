package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/plugins"
)

func (s *station) repoint(link, target string) {
	s.must(os.Symlink(target, link+".new"))
	s.must(os.Rename(link+".new", link))
}

func TestOwnFoldersAreKnownThroughLinksThatLeadNowhereYet(t *testing.T) {
	s := newStation(t, "")
	at := func(name string) string { return filepath.Join(filepath.Dir(string(s.Dir)), name) }
	for link, target := range map[string]string{"in": "data", "out": at("in/outbox"), "sent": "./data/old/sent", "loop": "loop/loop"} {
		s.must(os.Symlink(target, at(link)))
	}
	s.Dir, s.MoveTo = plugins.Path(at("in")), plugins.Path(at("sent"))
	s.must(s.Avoid([]string{at("data/spool"), at("out"), at("loop"), at("elsewhere")}, nil))
	for _, rel := range []string{"spool/1.db", "outbox/a", "old/sent/a", "outbox2", "loop"} {
		s.write("../data/"+rel, "made after the config was loaded")
	}
	for rel, want := range map[string]bool{"spool/1.db": true, "outbox": true, "old/sent": true, "old": false, "outbox2": false, "loop": false} {
		if got := s.isOwn(rel, s.ownFiles()); got != want {
			t.Errorf("%s is own: %v", rel, got)
		}
	}
}

func TestALinkPointedAtTheGatewaysOwnFilesSendsNoneOfThem(t *testing.T) {
	s := newStation(t, "")
	s.write("a/first", "first")
	for _, rel := range []string{"b/password", "b/spool/state.db", "b/second"} {
		s.write(rel, filepath.Base(rel))
	}
	link, spool, password := s.full("link"), s.full("b/spool"), s.full("b/password")
	s.must(os.Symlink("a", link))
	s.Dir = plugins.Path(link)
	s.must(s.Avoid([]string{spool}, []string{password}))
	s.start()
	s.expect("first")
	s.repoint(link, "b")
	s.expect("first", "second")
	s.repoint(link, "a")
	s.write("password", "another folder's")
	s.eventually("the file that only shares a secret's name", func() bool { return slices.Contains(s.bodies(), "another folder's") })
}

func TestASinksLinkPointedIntoTheFolderCostsItNoFile(t *testing.T) {
	s := newStation(t, "")
	s.After = Delete
	link := filepath.Join(t.TempDir(), "outbox")
	s.write("old/earlier", "earlier")
	s.must(os.Symlink(s.full("old"), link))
	s.must(s.Avoid([]string{link}, nil))
	s.write("out/day/first", "first")
	s.start()
	s.expect("first")
	s.repoint(link, s.full("out"))
	s.write("out/day/delivered", "delivered")
	s.write("second", "second")
	s.expect("first", "second")
	if _, err := os.Stat(s.full("out/day/delivered")); err != nil {
		t.Error(err)
	}
}

func TestALinkThatMovesWhileTheSpoolIsFullBringsNoSecret(t *testing.T) {
	s := newStation(t, "lines")
	const lines = 20_000 // enough for the reader to wait in mid-file
	s.write("a/empty", "")
	s.write("b/password", "secret\n")
	link, password := s.full("link"), s.full("b/password")
	s.must(os.Symlink("a", link))
	s.Dir, s.Rescan = plugins.Path(link), never
	s.must(s.Avoid(nil, []string{password}))
	s.start() // A first start would wait for the spool before it reads any file.
	s.eventually("the survey", func() bool { return s.positions("archives-surveyed/") > 0 })
	s.stop()
	s.write("a/long", strings.Repeat("line\n", lines))
	s.write("a/password", "plain\n")
	s.intake.SetFull(true)
	s.start()
	time.Sleep(2 * settle)
	s.repoint(link, "b")
	s.intake.SetFull(false)
	s.eventually("the long file", func() bool { return len(s.bodies()) >= lines })
	time.Sleep(2 * settle)
	if slices.ContainsFunc(s.bodies(), func(body string) bool { return strings.Contains(body, "secret") }) {
		t.Error("the password was sent")
	}
}

func TestAPasswordThatWasRolledBackStaysUnsent(t *testing.T) {
	s := newStation(t, "")
	elsewhere := t.TempDir()
	link := filepath.Join(elsewhere, "password")
	s.must(os.Symlink("old", link))
	s.must(s.Avoid(nil, []string{link}))
	s.start()
	s.repoint(link, s.full("new"))
	s.write("new", "secret")
	s.write("first", "first")
	s.expect("first")
	s.repoint(link, "old")
	s.must(s.Avoid(nil, []string{link}))
	s.write("second", "second")
	s.expect("first", "second")
}

func TestAFolderThatASinkHadIsAnAlarmUntilAReload(t *testing.T) {
	s := newStation(t, "")
	link := filepath.Join(t.TempDir(), "outbox")
	s.must(s.Avoid([]string{link}, nil))
	s.start()
	s.repoint(link, string(s.Dir))
	s.write("a", "a")
	s.alarmed("folder", "nothing in it is read")
	s.repoint(link, t.TempDir())
	s.expect()
	s.must(s.Avoid([]string{link}, nil))
	s.expect("a")
	s.calm()
}

func TestASecretIsKnownUnderAnyName(t *testing.T) {
	s := newStation(t, "")
	password := s.full("../password")
	s.write("../password", "secret")
	s.must(s.Avoid(nil, []string{password}))
	s.must(os.Link(password, s.full("a")))
	s.write("b", "reading")
	s.start()
	s.expect("reading")
}

func TestAMoveThroughALinkThatLeadsNowhereNamesTheLink(t *testing.T) {
	s := newStation(t, "")
	s.After, s.MoveTo = Move, plugins.Path(filepath.Join(t.TempDir(), "sent"))
	s.must(os.Symlink("/unmounted/sent", string(s.MoveTo)))
	const cause = "is a link to /unmounted/sent, which does not exist"
	if _, err := s.Check(t.Context(), plugins.Env{}, false); err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("Check said %v", err)
	}
	s.write("a", "a")
	s.start()
	s.alarmed(notRemoved, cause)
}
