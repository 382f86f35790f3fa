package supervise

import "os"

// OnMount calls changed soon after any disk is mounted, unmounted or remounted, until stop is called.
// It costs nothing in between. Without /proc it never calls, so look from time to time as well.
func OnMount(changed func()) (stop func()) {
	table, err := os.Open("/proc/self/mounts")
	if err != nil {
		return func() {}
	}
	if raw, err := table.SyscallConn(); err == nil {
		// The kernel wakes whoever polls this file at each change. The read ends when the file is closed.
		go func() { _ = raw.Read(func(uintptr) bool { changed(); return false }) }()
	}
	return func() { table.Close() }
}
