//go:build !linux

package line

import "stationgate/plugins"

func (*Options) guard(port Port, _ plugins.Env) Port { return port }

// OtherUsers names nobody, since local ports work only on Linux.
func (*Options) OtherUsers() []string { return nil }

// Retune fails, since local ports work only on Linux.
func (*Options) Retune(Port) error { return errNotLinux }
