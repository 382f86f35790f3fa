package remote

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func TestURLGivesAnAddressAndAFolder(t *testing.T) {
	e := plugintest.Envelope(plugins.Status, nil)
	for text, want := range map[plugins.Secret]string{
		"ftp://h":                      "h:21 . .",
		"FTPS://h:2121/in/":            "h:2121 in in",
		"ftp://h//srv/in":              "h:21 /srv/in /srv/in",
		"ftp://h/{IIIII}":              "h:21 . 57494",
		"sftp://h/":                    "h:22 . .",
		"sftp://h/~":                   "h:22 . .",
		"sftp://h/~/a%20b/{kind}":      "h:22 a b a b/status",
		"sftp://[::1]:8022/in/x{CCCC}": "[::1]:8022 /in /in/xBCWH",
		"sftp://h/urn:wmo:md:a#b?c":    "h:22 /urn:wmo:md:a#b?c /urn:wmo:md:a#b?c",
	} {
		u, err := ParseURL(text)
		if err != nil {
			t.Errorf("%s: %v", string(text), err)
		} else if got := u.Address() + " " + u.root + " " + u.folder.Of(&e); got != want {
			t.Errorf("%s gave %s", string(text), got)
		}
	}
}

func TestWrongURLIsNamedAndNeverQuoted(t *testing.T) {
	for text, words := range map[plugins.Secret]string{
		"ftp://me:s3cret@h/in":     "hold a login",
		"ftp://me:12/s3cret@h/in":  "hold a login",
		"s3cret:/in":               "must start with ftp://",
		"http://h/s3cret":          "must start with ftp://",
		"ftp://h:s3cret/in":        "optional port",
		"ftp://h:/in":              "optional port",
		"ftp://h:70000/in":         "65535",
		"ftp://{IIIII}/in":         "optional port",
		"ftp://h/a%0d%0aDELE%20b":  "control character",
		"ftp://h/{YYYY}":           "yyyy",
		"ftp://h/in/{IIIII}/../..": "has ..",
	} {
		s := Settings{URLs: []plugins.Secret{text}, Login: plugins.Login{Username: "me"}}
		said := fmt.Sprint(errors.Join(s.Problems("ftp")...), s.Traits().Endpoints)
		if !strings.Contains(said, words) || strings.Contains(said, "s3cret") {
			t.Errorf("%s gave %s", string(text), said)
		}
	}
}

func FuzzFolderOfAURLHoldsNoLineEnd(f *testing.F) {
	f.Add("sftp://h:22/~/a%20b/{Sender}/{yyyy}", "../\r\n")
	f.Fuzz(func(t *testing.T, text, sender string) {
		u, err := ParseURL(plugins.Secret(text))
		if err != nil {
			return
		}
		e := plugins.NewEnvelope("", nil)
		e.Set(plugins.Sender, sender)
		dir := u.folder.Of(&e)
		if strings.ContainsAny(dir, "\r\n\x00") || u.root != "." && !strings.HasPrefix(dir, u.root) {
			t.Errorf("%q and %q gave %q, below %q", text, sender, dir, u.root)
		}
		Levels([]string{dir})
	})
}
