package file

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// fstab lists the disks and shares that belong on this machine. Tests name another file.
var fstab = "/etc/fstab"

// checkMounted fails if dir, which exists, lies where fstab has a disk or share that is not mounted. Bulletins
// would then count as delivered on the disk beneath it, where nobody collects them.
func checkMounted(dir string) error {
	table, _ := os.ReadFile(fstab)            // without one, nothing is known
	resolved, _ := filepath.EvalSymlinks(dir) // a folder that has gone is reported when it is written to
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		// A folder that is bound elsewhere on its own disk looks the same, mounted or not.
		if len(fields) < 3 || fields[0][0] == '#' || strings.Contains(strings.Join(fields[2:], " "), "bind") {
			continue
		}
		point := filepath.Clean(strings.ReplaceAll(fields[1], `\040`, " "))
		if !within(dir, point) && !within(resolved, point) {
			continue
		}
		var here, above unix.Stat_t
		if unix.Stat(point, &here) == nil && unix.Stat(point+"/..", &above) == nil && here.Dev == above.Dev {
			return fmt.Errorf("nothing is mounted at %s, which %s lists: mount it", point, fstab)
		}
	}
	return nil
}

// within reports whether dir is the folder top or lies below it. Nothing is within the root.
func within(dir, top string) bool { return strings.HasPrefix(dir+"/", top+"/") }
