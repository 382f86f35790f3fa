//go:build servers && root

package amqp

import (
	"crypto/rand"
	"fmt"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestADiskThatFilledInAnOutageDrainsUnaided(t *testing.T) {
	t.Parallel()
	disk := rig.NewDisk(t, 16<<20)
	s := newStation(t, rig.SharedRabbit(t), fmt.Sprintf(quick+
		"[spool]\ndir = %q\n[input.folder]\ntype = \"files\"\ndir = \"folder\"\nquiet = \"50ms\"\n", disk.Dir+"/spool"))
	s.vhost.Track(&s.ledger)
	for i := range 400 { // twice what the disk holds
		body := make([]byte, 64<<10)
		_, _ = rand.Read(body) // never fails
		s.ledger.Expect("", body)
		s.WriteFile(fmt.Sprintf("folder/%03d.bin", i), body)
	}
	s.link.Set(rig.Conditions{Refuse: true})
	s.Start().WaitStatus("the spool to be full", func(st rig.Status) bool { return st.Spool.Full })

	// Something else takes the reserve too, and the daemon has to start with no room at all.
	disk.Fill()
	s.Kill()
	s.Start()
	s.link.Heal()
	s.heals()
	s.WaitStatus("intake to go on", func(st rig.Status) bool { return !st.Spool.Full })
}
