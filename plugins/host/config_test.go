package host

import (
	"math"
	"os"
	"strings"
	"testing"

	"stationgate/plugins"
)

func TestValidateNamesEveryProblem(t *testing.T) {
	p := Program{
		SHA256: "abc", Settings: map[string]any{"a": math.NaN()},
		SecretFiles: map[string]plugins.File{"a": "f"}, Env: map[string]string{"PLUGIN_MIN_PORT": "1"},
	}
	for _, key := range []string{"command:", "sha256:", "settings:", "secret_files:", "env:"} {
		if err := p.Validate(); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%v lacks %s", err, key)
		}
	}
}

func TestPluginGetsItsSettingsAndACleanEnvironment(t *testing.T) {
	t.Setenv("DAEMON_TOKEN", "private")
	s := newStage(t, "tell")
	s.write("password", "\ufeffhunter2\r\n")
	s.program.Settings = map[string]any{"count": int64(1<<31 - 1), "pause": "2d"}
	s.program.SecretFiles = map[string]plugins.File{"password": plugins.File(s.path("password"))}
	s.program.Env = map[string]string{"TZ": "Asia/Shanghai"}
	s.open()
	told := s.read("told")
	if !strings.HasPrefix(told, "test {57494 BCWH N []} hunter2 2147483647 48h0m0s\n") || !strings.Contains(told, "\nTZ=Asia/Shanghai\n") {
		t.Errorf("the plugin was told:\n%s", told)
	}
	if strings.Contains(told, "DAEMON_TOKEN") || strings.Count(told, "hunter2") != 1 {
		t.Errorf("a secret is in the environment:\n%s", told)
	}
}

func TestBadSettingIsNamed(t *testing.T) {
	t.Parallel()
	for words, settings := range map[string]map[string]any{
		"settings: cuont: the plugin has no such setting": {"cuont": 1},
		"settings: count: must not be negative":           {"count": -1},
		"settings: count: ":                               {"count": "many"},
		"not a length of time":                            {"pause": "soon"},
	} {
		s := newStage(t, "good")
		s.program.Settings = settings
		_, err := s.tryOpen()
		s.wantError(err, words)
	}
}

func TestSecretThatAPluginRepeatsIsHidden(t *testing.T) {
	t.Parallel()
	const secret = `hun"ter<2>`
	for _, fromFile := range []bool{true, false} {
		s := newStage(t, "blab")
		if s.write("password", secret); fromFile {
			s.program.SecretFiles = map[string]plugins.File{"password": plugins.File(s.path("password"))}
		} else {
			s.program.Settings["password"] = secret
		}
		_, err := s.tryOpen()
		s.wantError(err, `the password "***" was refused`)
		if log := s.logged(); !strings.Contains(log, "level=WARN") || strings.Contains(log, "hun") {
			t.Errorf("the log has:\n%s", log)
		}
	}
}

func TestPinHoldsAtEveryStart(t *testing.T) {
	t.Parallel()
	s := newStage(t, "good")
	s.write("run.sh", "exec "+rogue+" good\n")
	sum, err := digest(s.path("run.sh"))
	s.must(err)
	s.program.Command, s.program.SHA256 = []string{"sh", "run.sh"}, strings.ToUpper(sum)
	s.open()
	s.open()
	s.write("run.sh", "touch ran\n")
	_, err = s.tryOpen()
	s.wantError(err, "not the pinned one")
	if _, err := os.Stat(s.path("ran")); err == nil {
		t.Error("the changed script ran")
	}
}

func TestProgramThatOthersCanReplaceIsRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		command      []string
		loose, words string
		mode         os.FileMode
	}{
		{[]string{"bin/p"}, "bin/p", "others can write to", 0o757},
		{[]string{"bin/p"}, "bin/p", "others can write to", 0o775},
		{[]string{"bin/p"}, "bin", "others can write to", 0o777},
		{[]string{"./link"}, "bin", "others can write to", 0o777},
		{[]string{"sh", "bin/p"}, "bin/p", "others can write to", 0o666},
		{[]string{"bin/p"}, "bin/p", "chmod +x", 0o644},
		{[]string{"p"}, "bin", `give its path, such as "./p"`, 0o755},
	} {
		s := newStage(t, "good")
		s.must(os.Mkdir(s.path("bin"), 0o755))
		s.must(os.WriteFile(s.path("bin/p"), nil, 0o755))
		s.must(os.Symlink("bin/p", s.path("link")))
		s.program.Command = []string{"./link"}
		_, err := (&SinkConfig{Program: s.program}).Check(t.Context(), s.env, false)
		s.must(err)

		s.must(os.Chmod(s.path(c.loose), c.mode))
		s.program.Command = c.command
		_, err = s.tryOpen()
		s.wantError(err, c.words)
	}
}
