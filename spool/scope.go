package spool

// Scope is one user's part of the spool's key-value state: the keys that start with a prefix.
type Scope struct {
	spool  *Spool
	prefix string
}

// Scope returns the part of the state under a prefix. Its methods take and give keys without it.
func (s *Spool) Scope(prefix string) Scope { return Scope{s, prefix} }

// Get returns a key's value, or nil.
func (s Scope) Get(key string) ([]byte, error) { return s.spool.Get(s.prefix + key) }

// Scan visits the keys that start with prefix, in order.
func (s Scope) Scan(prefix string, visit func(key string, value []byte) error) error {
	return s.spool.Scan(s.prefix+prefix, func(key string, value []byte) error { return visit(key[len(s.prefix):], value) })
}

// Set commits changes by themselves. It may use the disk's reserve, since what it stores is small.
func (s Scope) Set(changes map[string][]byte) error {
	return s.spool.Append(Batch{State: s.AddTo(map[string][]byte{}, changes), Urgent: true})
}

// AddTo copies changes into a batch's State, and returns that.
func (s Scope) AddTo(state, changes map[string][]byte) map[string][]byte {
	for key, value := range changes {
		state[s.prefix+key] = value
	}
	return state
}
