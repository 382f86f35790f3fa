//go:build servers

package faults

import (
	"path/filepath"
	"time"

	"stationgate/gateway/e2e/rig"
)

// Each file is read the moment it appears, so the ledger sees one that is not whole, or not in order.
var _ = register("sftp", func(w *world) part {
	server, ledger := rig.StartFileServer(w.t, rig.FileServerOptions{Scheme: "sftp"}), w.newLedger("sftp")
	server.Track(ledger)
	return part{
		config: server.Sink("sftp", "") + quickSink,
		faults: append(w.linkFaults("sftp", server.Link, ledger), fault{name: "sftp server killed", short: 1, full: 40, strike: func() {
			server.Kill()
			w.suffer(400 * time.Millisecond)
			server.Start()
			w.recovered("sftp", ledger)
		}}),
		finish: func() {
			if left, _ := filepath.Glob(server.Dir + "/.*.part"); len(left) > 0 {
				w.t.Errorf("temporary files were left on the SFTP server: %q", left)
			}
		},
	}
})
