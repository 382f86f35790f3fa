package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stationgate/plugins"
)

func TestOwnFoldersAreKnownThroughLinksThatLeadNowhereYet(t *testing.T) {
	s := newStation(t, "")
	at := func(name string) string { return filepath.Join(filepath.Dir(string(s.Dir)), name) }
	for link, target := range map[string]string{"in": "data", "out": at("in/outbox"), "sent": "./data/old/sent", "loop": "loop/loop"} {
		s.must(os.Symlink(target, at(link)))
	}
	s.Dir, s.MoveTo = plugins.Path(at("in")), plugins.Path(at("sent"))
	within, err := s.Avoid([]string{at("data/spool"), at("out"), at("loop"), at("elsewhere")}, nil)
	if want := []string{"spool", "outbox", "old/sent"}; err != nil || !slices.Equal(within, want) {
		t.Fatalf("got %q, %v; want %q", within, err, want)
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
	s.must(os.Symlink("b", link+".new"))
	s.must(os.Rename(link+".new", link))
	s.expect("first", "second")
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
