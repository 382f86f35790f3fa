package gateway

import "stationgate/spool"

// scope is one user's part of the spool's key-value state.
type scope struct {
	spool  *spool.Spool
	prefix string
}

const (
	gapsScope     = "g/"
	commandsScope = "c/"
)

func inputScope(name string) string { return "i/" + name + "/" }

func (s scope) Get(key string) ([]byte, error) { return s.spool.Get(s.prefix + key) }

func (s scope) Scan(prefix string, visit func(key string, value []byte) error) error {
	return s.spool.Scan(s.prefix+prefix, func(key string, value []byte) error { return visit(key[len(s.prefix):], value) })
}

// Set may use the disk's reserve, since what it stores is small.
func (s scope) Set(changes map[string][]byte) error {
	return s.spool.Append(spool.Batch{State: s.into(map[string][]byte{}, changes), Urgent: true})
}

// into copies changes to a batch's state, and returns that.
func (s scope) into(state, changes map[string][]byte) map[string][]byte {
	for key, value := range changes {
		state[s.prefix+key] = value
	}
	return state
}
