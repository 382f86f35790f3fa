package plugins

import (
	"errors"
	"sync/atomic"
)

// An Attempt is shared by envelopes that must arrive in order. When one of them is answered with Later,
// the gateway withdraws the attempt before that call returns. It sends them all again in a new one.
//
// Only a sink that keeps envelopes waiting needs to care. It asks [Envelope.Withdrawn] just before it
// sends each, and answers ErrWithdrawn instead, so that none overtakes the one that was refused.
type Attempt struct{ withdrawn atomic.Bool }

// Withdraw ends the attempt. It is for the gateway to call.
func (a *Attempt) Withdraw() { a.withdrawn.Store(true) }

// Withdrawn reports whether the attempt has ended. A nil one never does.
func (a *Attempt) Withdrawn() bool { return a != nil && a.withdrawn.Load() }

// Withdrawn reports whether the envelope must not be sent now, since an earlier one was refused.
func (e *Envelope) Withdrawn() bool { return e.Attempt.Withdrawn() }

// ErrWithdrawn answers an envelope that the far side has not been given, through no fault of its own.
// The gateway sends it again, and raises no alarm for it.
var ErrWithdrawn = Later(errors.New("not sent, since an earlier bulletin was refused"))
