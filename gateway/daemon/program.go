package daemon

import (
	"debug/elf"

	"golang.org/x/sys/unix"
)

// unmapStartupCode takes the program's code and constants out of the resident set. Starting runs the
// initialisers of every library, configured or not, which maps most of the program. What the daemon goes on
// to use is mapped again from the page cache, and the rest is left as cache, which the kernel reclaims first.
//
// It is only a hint, so nothing is done about an error.
func unmapStartupCode() {
	program, err := elf.Open("/proc/self/exe")
	if err != nil {
		return
	}
	defer program.Close()
	if program.Type != elf.ET_EXEC { // A position-independent build is not at the addresses that it names.
		return
	}
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_W == 0 {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(segment.Vaddr), uintptr(segment.Filesz), unix.MADV_DONTNEED)
		}
	}
}
