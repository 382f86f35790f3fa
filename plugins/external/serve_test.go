package external

import (
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"stationgate/plugins"
)

type authorsConfig struct {
	*plugins.Login
	*os.File // It has no settings, and so must stay nil.

	APIKey   string `toml:"apiKey,omitempty"`
	Untagged int
	Hidden   string           `toml:"-"`
	Station  string           `toml:"station"`
	Hosts    []string         `toml:"hosts"`
	Place    [2]float64       `toml:"place"`
	Channels map[int]string   `toml:"channels"`
	Pause    plugins.Duration `toml:"pause"`
	Since    time.Time        `toml:"since"`
	Retry    *struct{ Times uint8 }
	Extra    any `toml:"extra"`
}

func (*authorsConfig) Validate() error { return nil }

func TestSettingsFillEveryKindOfField(t *testing.T) {
	got := authorsConfig{Hidden: "default"}
	err := decodeSettings(`{"username": "u", "apiKey": "k", "UNTAGGED": "7", "station": 57494, "hosts": "a", "place": [30.6, 114],
		"channels": {"1": "wind"}, "pause": "2d", "since": "2027-01-01T00:00:00Z", "retry": {"times": 3}, "extra": {"a": [1, 1.5, true, "1"]}}`, &got)
	want := authorsConfig{
		Login: &plugins.Login{Username: "u"}, APIKey: "k", Untagged: 7, Hidden: "default", Station: "57494", Hosts: []string{"a"},
		Place: [2]float64{30.6, 114}, Channels: map[int]string{1: "wind"}, Pause: plugins.Duration(48 * time.Hour),
		Since: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), Retry: &struct{ Times uint8 }{3},
		Extra: map[string]any{"a": []any{int64(1), 1.5, true, "1"}},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestSettingThatDoesNotFitIsNamedButNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		`{"hidden": "hunter2"}`:          "hidden: the plugin has no such setting",
		`{"retry": {"tims": 1}}`:         "retry.tims: the plugin has no such setting",
		`{"retry": {"times": 256}}`:      "retry.times: the number is out of range",
		`{"untagged": "hunter2"}`:        "untagged: expected a whole number",
		`{"password": ["hunter2"]}`:      "password: expected one value",
		`{"place": [1, 2, 3]}`:           "place: expected at most 2 values",
		`{"Station": "a", "station": 1}`: "station: this is given twice",
	} {
		if err := decodeSettings(text, &authorsConfig{}); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v, want %s", text, err, want)
		}
	}
}

func FuzzSettings(f *testing.F) {
	f.Add(`{"extra": [null, {"a": 1e400}], "channels": {"x": []}, "retry": 1}`)
	f.Fuzz(func(t *testing.T, text string) {
		var c authorsConfig
		if _ = decodeSettings(text, &c); c.Hidden != "" || c.File != nil {
			t.Errorf("%s set a field that is no setting", text)
		}
	})
}
