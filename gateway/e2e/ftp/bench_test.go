//go:build servers && bench

package ftp

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

var (
	minutes   = flag.Int("minutes", 1440, "how many minutes of a station's bulletins are in the backlog")
	peerFiles = flag.Int("peer-files", 60, "how many of the files lftp and sftp are timed on; 0 is all, which takes hours")
	roundTrip = flag.Duration("round-trip", 600*time.Millisecond, "of the link")
)

// TestBacklogOverALongLink times the gateway from its start until the last file has appeared, whole and in order.
// The peers send one file at a time, as they must to keep the order, and neither renames nor syncs.
func TestBacklogOverALongLink(t *testing.T) {
	onEach(t, rig.FileServerOptions{}, func(t *testing.T, server *rig.FileServer) {
		s := newStation(t, server.Sink("centre", ""), server)
		server.Set(rig.Conditions{Refuse: true})
		s.Start()
		s.submit(plugins.SurfaceHourly, *minutes/60, 1300)
		s.submit(plugins.SurfaceMinute, *minutes, 520)
		s.submit(plugins.RadiationMinute, *minutes, 360)
		s.submit(plugins.Status, *minutes, 9700)
		s.Stop()
		server.Set(rig.Conditions{Delay: *roundTrip / 2})
		began := time.Now()
		s.Start()
		s.ledger.Settle(t)
		ours := time.Since(began)
		s.settle(server)
		if strings.Contains(s.Log()[strings.LastIndex(s.Log(), "msg=started"):], "level=WARN") {
			t.Logf("there were alarms:\n%s", s.Log())
		}

		paths, _ := filepath.Glob(server.Dir + "/*")
		if *peerFiles > 0 {
			paths = paths[:min(*peerFiles, len(paths))]
		}
		login := timePeer(t, server.Scheme, paths[:1])
		each := (timePeer(t, server.Scheme, paths) - login) / time.Duration(len(paths)-1)
		theirs := login + each*time.Duration(s.sent-1)
		t.Logf("%d files: %v. The peer takes %v for each of %d, so %v for all, which is %.1f times as long",
			s.sent, ours.Round(time.Second), each.Round(time.Millisecond), len(paths), theirs.Round(time.Second), float64(theirs)/float64(ours))
	}, "ftp", "ftps", "sftp")
}

func timePeer(t *testing.T, scheme string, paths []string) time.Duration {
	server := rig.StartFileServer(t, rig.FileServerOptions{Scheme: scheme})
	server.Set(rig.Conditions{Delay: *roundTrip / 2})
	host, port := server.HostPort()
	script := "put " + strings.Join(paths, "\nput ") + "\n"
	cmd := exec.CommandContext(t.Context(), "sftp", "-F", "none", "-b", "-", "-i", server.KeyFile, "-P", port,
		"-o", "StrictHostKeyChecking=accept-new", "-o", "UserKnownHostsFile="+t.TempDir()+"/hosts", server.User+"@"+host)
	if scheme != "sftp" {
		cmd = exec.CommandContext(t.Context(), "lftp", "--norc")
		cmd.Env = append(os.Environ(), "HOME="+t.TempDir())
		script = fmt.Sprintf("set ftp:ssl-allow %v\nset ftp:ssl-force %[1]v\nset ftp:ssl-protect-data true\nset ftp:anon-user nobody\nset ssl:verify-certificate false\n"+
			"set net:max-retries 1\nset ftp:proxy ''\nopen -u %s,%s -p %s %s\n", scheme == "ftps", server.User, server.Password, port, host) + script
	}
	cmd.Stdin = strings.NewReader(script)
	began := time.Now()
	said, err := cmd.CombinedOutput()
	took := time.Since(began)
	if n := len(contents(server.Dir)); err != nil || n != len(paths) {
		t.Fatalf("%s sent %d of %d files: %v\n%s", cmd.Path, n, len(paths), err, said)
	}
	return took
}
