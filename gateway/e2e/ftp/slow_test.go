//go:build servers && bench

package ftp

import (
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

// TestBacklogOverASlowLink takes about two minutes.
func TestBacklogOverASlowLink(t *testing.T) {
	onEach(t, rig.FileServerOptions{}, func(t *testing.T, server *rig.FileServer) {
		server.Set(rig.Conditions{Delay: 300 * time.Millisecond, Rate: 1200})
		s := newStation(t, server.Sink("centre", ""), server)
		s.Start()
		began := time.Now()
		s.submit(plugins.SurfaceMinute, 40, 520)
		s.submit(plugins.Status, 3, 9700)
		s.settle(server)
		t.Logf("%v, and %d bytes up on the login's connection", time.Since(began).Round(time.Second), server.Link.Carried(rig.Up))
		if log := s.Log(); strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR") {
			t.Error("a slow link was taken for a fault")
		}
	}, "ftp", "ftps", "sftp")
}
