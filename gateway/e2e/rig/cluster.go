package rig

import (
	"encoding/json"
	"syscall"
)

// clusterSize is the fewest nodes of which one can be lost.
const clusterSize = 3

// Freeze stops the process, as a hung machine would: its connections stay open, and say nothing.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// tomlList writes strings as an array in a config.
func tomlList(values []string) []byte {
	list, _ := json.Marshal(values) // strings always marshal
	return list
}
