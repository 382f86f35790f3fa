//go:build root

package file

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

// It is not parallel, since it changes the table for the whole package.
func TestNothingIsWrittenBeneathAShareThatIsNotMounted(t *testing.T) {
	top := t.TempDir()
	share := top + "/the share"
	rig.Must(t, os.Mkdir(share, 0o700))
	defer func(was string) { fstab = was }(fstab)
	fstab = top + "/fstab"
	table := fmt.Sprintf("# a note\r\n\nUUID=1 / ext4 defaults 0 1\n//server/obs\t%s/the\\040share/ cifs nofail\n", top)
	rig.Must(t, os.WriteFile(fstab, []byte(table), 0o600))
	env, _ := plugintest.NewEnv()
	c := NewConfig()
	for _, dir := range []string{share + "/outbox", share} {
		c.Dir = plugins.Path(dir)
		if _, err := c.Open(t.Context(), env); err == nil || !strings.Contains(err.Error(), "nothing is mounted at "+share) {
			t.Errorf("opening %s gave %v", dir, err)
		}
	}

	rig.Must(t, syscall.Mount("tmpfs", share, "tmpfs", 0, ""))
	unmount := func() { _ = syscall.Unmount(share, syscall.MNT_DETACH) } // the second time, it is not mounted
	defer unmount()
	sink, err := c.Open(t.Context(), env)
	rig.Must(t, err)
	answers, err := plugintest.Deliver(t.Context(), sink, plugintest.Envelopes(1))
	if err != nil || answers[0] != nil {
		t.Errorf("while it was mounted: %v, %v", answers, err)
	}
	unmount()
	_, err = plugintest.Deliver(t.Context(), sink, plugintest.Envelopes(1))
	if left, _ := os.ReadDir(share); err == nil || len(left) > 0 {
		t.Errorf("once it was unmounted: %v, and beneath it are %v", err, left)
	}
}
