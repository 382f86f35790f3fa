//go:build servers && root

package ftp

import (
	"os"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func serverOnDisk(t *testing.T, scheme string) (*rig.FileServer, *rig.Disk) {
	disk := rig.NewDisk(t, 16<<20)
	rig.Must(t, os.Mkdir(disk.Dir+"/in", 0o700))
	return rig.StartFileServer(t, rig.FileServerOptions{Scheme: scheme, Dir: disk.Dir + "/in"}), disk
}

func TestFullDiskLeavesNoHalfFile(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"ftp", "sftp"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			server, disk := serverOnDisk(t, scheme)
			s := newStation(t, server.Sink("centre", "")+quick, server)
			s.Start()
			disk.Fill()
			filler, err := os.Stat(disk.Dir + "/filler")
			rig.Must(t, err)
			rig.Must(t, os.Truncate(disk.Dir+"/filler", filler.Size()-300<<10))
			s.submit(plugins.Other, 8, 100<<10)
			s.submit(plugins.Other, 8, 500)
			s.WaitStatus("an alarm", func(st rig.Status) bool { return st.Alarmed("refused:other") })
			disk.Free()
			s.settle(server)
		})
	}
}

func TestWhatSFTPConfirmedSurvivesTheServersPowerCut(t *testing.T) {
	t.Parallel()
	server, disk := serverOnDisk(t, "sftp")
	batch := plugintest.Envelopes(50)
	confirm(t, open(t, configFor(server, "{IIIII}")), batch...)
	server.Kill()
	disk.CutPower()
	files := contents(server.Dir + "/57494")
	for _, e := range batch {
		if name := e.Get(plugins.Filename); files[name] != string(e.Body) {
			t.Fatalf("%s holds %.40q", name, files[name])
		}
	}
}
