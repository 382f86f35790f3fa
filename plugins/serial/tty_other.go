//go:build !linux

package serial

import "errors"

var errNotLinux = errors.New("local serial ports work only on Linux; a tcp:// device works everywhere")

func openTTY(*Config) (port, error) { return nil, errNotLinux }

func mayOpen(string) error { return errNotLinux }
