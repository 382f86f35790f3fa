//go:build servers

package ftp

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// checkLive runs the command with this config, and expects an outcome and some words.
func checkLive(t *testing.T, config string, passes bool, words string) {
	t.Helper()
	r := rig.NewDaemon(t, config).Run("check", "--live")
	if said := r.Stdout + r.Stderr; (r.Code == 0) != passes || !strings.Contains(said, words) || strings.Contains(said, "s3cret") {
		t.Errorf("want %q, got status %d and\n%s", words, r.Code, said)
	}
}

func TestLiveCheckOfSFTPShowsTheKeyAndHowToTrustIt(t *testing.T) {
	onEach(t, rig.FileServerOptions{}, func(t *testing.T, s *rig.FileServer) {
		good, trust := s.Sink("centre", "in/{IIIII}"), fmt.Sprintf("host_key = %q", s.HostKeys[0])
		checkLive(t, good, true, "takes files in in")
		checkLive(t, strings.Replace(good, trust, "", 1), false, trust)
		checkLive(t, strings.Replace(good, s.HostKeys[0], "SHA256:"+strings.Repeat("A", 43), 1), false, "is not in host_key")
		checkLive(t, strings.Replace(good, s.HostKeys[0], "256 "+s.HostKeys[1]+" root@obs (ECDSA)", 1), true, "takes files")
		checkLive(t, strings.Replace(good, s.KeyFile, s.KeyFile+".pub", 1), false, "without .pub")
		checkLive(t, strings.Replace(good, s.KeyFile, strings.Replace(s.KeyFile, "client", "host1", 1), 1), false, "refused the login")

		rig.Must(t, exec.Command("ssh-keygen", "-p", "-N", "s3cret-phrase", "-a", "1", "-f", s.KeyFile).Run())
		key, err := os.ReadFile(s.KeyFile)
		rig.Must(t, err)
		rig.Must(t, os.WriteFile(s.KeyFile, []byte("\ufeff"+strings.ReplaceAll(string(key), "\n", "\r\n")), 0o600))
		checkLive(t, good, false, "needs its passphrase")
		checkLive(t, good+"password = 's3cret-phrase'\n", true, "takes files")
		if files := contents(s.Dir); len(files) > 0 {
			t.Errorf("the checks left %q", files)
		}
	}, "sftp")
}

func TestLiveCheckOfFTPNamesWhatIsWrong(t *testing.T) {
	onEach(t, rig.FileServerOptions{NoRename: true}, func(t *testing.T, s *rig.FileServer) {
		good := s.Sink("centre", "")
		checkLive(t, good, true, "renames none")
		checkLive(t, strings.Replace(good, s.Password, "s3cret-but-wrong", 1), false, "refused the login")
		rig.Must(t, os.WriteFile(s.Dir+"/file", nil, 0o600))
		checkLive(t, s.Sink("centre", "file"), false, "would not store file/")
		if s.Scheme == "ftp" {
			checkLive(t, strings.Replace(good, "ftp://", "ftps://", 1), false, "would not start TLS")
		} else {
			checkLive(t, strings.Replace(good, s.Certs.CA, rig.NewCerts(t).CA, 1), false, "certificate")
		}
		blocked := rig.StartFileServer(t, rig.FileServerOptions{Scheme: s.Scheme, Config: "pasv_min_port=9100\npasv_max_port=9100\n"})
		checkLive(t, blocked.Sink("centre", ""), false, "passive ports")
	}, "ftp", "ftps")
}

func TestFTPWithoutRenameNeedsSizesSoThatNothingIsOverwritten(t *testing.T) {
	onEach(t, rig.FileServerOptions{}, func(t *testing.T, s *rig.FileServer) {
		checkLive(t, s.Sink("centre", "")+"rename = false\n", true, "takes the login")
		blind := rig.StartFileServer(t, rig.FileServerOptions{Scheme: s.Scheme, Config: "cmds_denied=SIZE\n"})
		checkLive(t, blind.Sink("centre", "")+"rename = false\n", false, "refuses SIZE")
		checkLive(t, blind.Sink("centre", ""), false, "let this account see its files")
	}, "ftp")
}

func TestLiveCheckPassesWhereOnlyTheStationsFolderCanBeWritten(t *testing.T) {
	onEach(t, rig.FileServerOptions{}, func(t *testing.T, s *rig.FileServer) {
		// Root may write anywhere, so the trial's name is blocked instead.
		rig.Must(t, os.MkdirAll(s.Dir+"/in/.57494.centre.trial.part/full", 0o700))
		checkLive(t, s.Sink("centre", "in/{IIIII}/{yyyy}"), true, "takes files in in/57494")
		checkLive(t, s.Sink("centre", "in"), false, "may make that folder")
	})
}
