package plugins_test

import (
	"regexp"
	"strings"
	"testing"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func TestTemplateEscapesValuesAndNothingElse(t *testing.T) {
	e := plugintest.Envelope(plugins.Status, nil)
	e.Headers[plugins.IIIII].Name = "renamed"
	e.Set(plugins.Filename, "{kind}")
	e.Set(plugins.OBSTime, "04.03.2026 05:06:07")
	e.Set(plugins.BatchID, "202603040506")
	for text, want := range map[string]string{
		"":                          "",
		"a/b":                       "a/b",
		"{kind}":                    "<status>",
		"x.{level}{IIIII}/{input}.": "x.<N><57494>/<test>.",
		"{yyyy}{MM}{dd}{HH}{mm}":    "<2026><03><04><05><06>",
		"{Filename}":                "<{kind}>",
	} {
		template, err := plugins.ParseTemplate(text)
		if got := template.Expand(&e, func(s string) string { return "<" + s + ">" }); err != nil || got != want {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}

func TestBadTemplateNamesItsFault(t *testing.T) {
	for text, words := range map[string]string{"a{kind": "no closing", "{iiiii}": "IIIII", "{}": "{} is not"} {
		if _, err := plugins.ParseTemplate(text); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func FuzzTemplateKeepsItsText(f *testing.F) {
	f.Add("a.{kind}.{IIIII}}")
	placeholders := regexp.MustCompile(`\{[^}]*\}`)
	f.Fuzz(func(t *testing.T, text string) {
		template, err := plugins.ParseTemplate(text)
		if err != nil {
			return
		}
		e := plugins.NewEnvelope("", nil)
		if got, want := template.Expand(&e, func(string) string { return "*" }), placeholders.ReplaceAllString(text, "*"); got != want {
			t.Errorf("%q gave %q, not %q", text, got, want)
		}
	})
}

func FuzzIsName(f *testing.F) {
	for c := range 256 {
		f.Add(string([]byte{byte(c)}))
	}
	for _, n := range []int{0, 64, 65} {
		f.Add(strings.Repeat("a", n))
	}
	name := regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	f.Fuzz(func(t *testing.T, s string) {
		if plugins.IsName(s) != name.MatchString(s) {
			t.Errorf("IsName(%q) is %v", s, plugins.IsName(s))
		}
	})
}
