package line

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Retune gives the speed and framing of o to a local port that was opened with an empty Env, and drops what
// it has read. Reopening it would also drop the modem lines, which resets some devices.
func (o *Options) Retune(port Port) error {
	wire, wired := port.(Wire)
	if wired {
		port = wire.Port
	}
	t, local := port.(tty)
	if !local {
		return errNotPort
	}
	return control(t.File, func(fd int) error {
		return errors.Join(unix.IoctlSetInt(fd, unix.TIOCNXCL, 0), setUp(fd, o, !wired), unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIFLUSH))
	})
}
