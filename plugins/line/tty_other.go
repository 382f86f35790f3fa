//go:build !linux

package line

import "errors"

var errNotLinux = errors.New("local serial ports work only on Linux; a tcp:// device works everywhere")

func openTTY(*Options) (Port, error) { return nil, errNotLinux }

func mayOpen(string) error { return errNotLinux }
