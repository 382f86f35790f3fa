package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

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
	_, err := s.Avoid([]string{at("data/spool"), at("out"), at("loop"), at("elsewhere")}, nil)
	if want := []string{"spool", "outbox", "old/sent"}; err != nil || !slices.Equal(s.own, want) {
		t.Fatalf("got %q, %v; want %q", s.own, err, want)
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
	_, err := s.Avoid([]string{spool}, []string{password})
	s.must(err)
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
	_, err := s.Avoid([]string{link}, nil)
	s.must(err)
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
