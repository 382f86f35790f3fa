//go:build servers && root

package receiver

import (
	"fmt"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestHeldBulletinsThatFillASmallDiskCanBeReleased(t *testing.T) {
	t.Parallel()
	for _, mib := range []int{32, 256} {
		t.Run(fmt.Sprint(mib, " MiB"), func(t *testing.T) {
			floodAndRelease(t, fmt.Sprintf("dir = '%s/spool'\n", rig.NewDisk(t, int64(mib)<<20).Dir), mib*96)
		})
	}
}
