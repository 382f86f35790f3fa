package plugins_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func TestDurationsReadAsPeopleWriteThem(t *testing.T) {
	const refused = -1
	for text, want := range map[string]time.Duration{
		"0": 0, "500ms": 500 * time.Millisecond, "1h 30M": 90 * time.Minute, "30d": 720 * time.Hour, "1.5D": 36 * time.Hour,
		"": refused, "5": refused, "-1s": refused, "d": refused, "1h2d": refused, "106752d": refused, "soon": refused,
	} {
		var d plugins.Duration
		if err := d.UnmarshalText([]byte(text)); (err != nil) != (want == refused) || err == nil && d.Std() != want {
			t.Errorf("%q gave %v, %v", text, d, err)
		}
	}
}

func TestSizesReadAsPeopleWriteThem(t *testing.T) {
	const refused = -1
	for text, want := range map[string]plugins.Size{
		"0": 0, "512": 512, "64KiB": 64 << 10, "500 mb": 500e6, "1.5GiB": 3 << 29,
		"": refused, "KiB": refused, "-1": refused, "1k": refused, "nan": refused, "inf": refused, "1e9TiB": refused,
	} {
		var s plugins.Size
		if err := s.UnmarshalText([]byte(text)); (err != nil) != (want == refused) || err == nil && s != want {
			t.Errorf("%q gave %d, %v", text, s, err)
		}
	}
	if got := fmt.Sprint(plugins.Size(1023), plugins.Size(1536), plugins.Size(8<<20)); got != "1023 B 1.5 KiB 8 MiB" {
		t.Error(got)
	}
}

func FuzzQuantitiesAreNeverNegative(f *testing.F) {
	for _, seed := range []string{"106751d", "4194303TiB", "-0", "1h30m"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var d, again plugins.Duration
		if d.UnmarshalText(text) == nil && (d < 0 || again.UnmarshalText([]byte(d.String())) != nil || again != d) {
			t.Errorf("%q gave %v, and then %v", text, d, again)
		}
		var s plugins.Size
		if s.UnmarshalText(text) == nil && s < 0 {
			t.Errorf("%q gave %d", text, s)
		}
	})
}

func TestSecretIsNeverPrinted(t *testing.T) {
	login := plugins.Login{Username: "station", Password: "hunter2"}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+[1]v %#[1]v %s %[2]q", login, login.Password)
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "password", login.Password, "login", login)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "password", login.Password, "login", login)
	if strings.Contains(out.String(), "hunter2") || !strings.Contains(out.String(), "station") {
		t.Error(out.String())
	}
}

func TestPasswordFileReadsAsEditorsSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "password")
	login := plugins.Login{PasswordFile: plugins.File(path)}
	if _, err := login.Secret(); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	for _, saved := range []string{" a b", " a b\n", "\ufeff a b\r\n\r\n"} {
		rig.Must(t, os.WriteFile(path, []byte(saved), 0o600))
		if secret, err := login.Secret(); err != nil || secret != " a b" {
			t.Errorf("%q gave %q, %v", saved, string(secret), err)
		}
	}
	if login.Password = "both"; login.Validate() == nil {
		t.Error("two passwords were taken")
	}
}

func TestTLSSettingsLoadOrNameTheirFault(t *testing.T) {
	certs := rig.NewCerts(t)
	ca, cert, key := plugins.File(certs.CA), plugins.File(certs.ClientCert), plugins.File(certs.ClientKey)
	config, err := plugins.TLS{CAFile: ca, CertFile: cert, KeyFile: key, ServerName: "mq"}.ClientConfig()
	if err != nil || config.RootCAs == nil || len(config.Certificates) != 1 || config.ServerName != "mq" || config.InsecureSkipVerify {
		t.Errorf("got %+v, %v", config, err)
	}
	for words, settings := range map[string]plugins.TLS{
		"holds no PEM certificate":    {CAFile: key},
		"ca_file: open":               {CAFile: ca + "x"},
		"does not match":              {CertFile: ca, KeyFile: key},
		"both cert_file and key_file": {CertFile: cert},
	} {
		_, err := settings.ClientConfig()
		if err = errors.Join(settings.Validate(), err); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%+v gave %v", settings, err)
		}
	}
}

func TestRefusalIsFoundThroughWrapping(t *testing.T) {
	cause := errors.New("cause")
	later, never := plugins.AsRefusal(fmt.Errorf("a: %w", plugins.Later(cause))), plugins.AsRefusal(plugins.Never(cause))
	if later == nil || later.Final || never == nil || !never.Final || !errors.Is(later, cause) || plugins.AsRefusal(cause) != nil {
		t.Errorf("got %#v and %#v", later, never)
	}
}
