package plugins

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// SinkConfig is the settings of one sink.
type SinkConfig interface {
	Validate() error
	Open(ctx context.Context, env Env) (Sink, error)
}

// Sink is an open connection to somewhere that bulletins go.
type Sink interface {
	// Send passes the batch on in order, and calls answer once for each envelope. It may answer before
	// it returns, or later and from any goroutine, in which case the next Send comes without waiting.
	// Calls to Send never overlap. An error from Send means that the connection is broken, and stands
	// for every answer still missing.
	//
	// Every call gets the same ctx, which ends when the gateway gives up on the connection, as it does
	// when answers stop coming. Send must then return promptly. It must not change the batch,
	// nor read it, or its Headers, once Send has returned and all are answered. Strings and bodies
	// may be kept.
	Send(ctx context.Context, batch []Envelope, answer Answer) error
	// Close is called once, after the last Send has returned. It does not wait for answers.
	Close() error
}

// Answer reports what became of batch[i]. It never blocks.
//
//	nil          the far side has stored or routed it
//	Later(err)   not now; its stream (one station, one kind) pauses, and the connection stays
//	Never(err)   this very bulletin can never go; it is held, and the rest go on
//	other error  the connection is broken; it stays owed
//
// Answers may come in any order. A bulletin that gets none holds up only its own stream.
type Answer func(i int, err error)

// Refusal is an answer that leaves the connection in use. See Later and Never.
type Refusal struct {
	Err   error
	Final bool
	// Wait is the least time before the next try. Set it whenever the far side is busy, or refuses
	// everything. Without it, a bulletin that is refused again and again while later ones are taken is held.
	Wait time.Duration
}

func (r *Refusal) Error() string { return r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }

// Later marks a refusal that time or an operator will mend, such as a missing binding or topic.
// From Open, Send or Fail it marks a refused login or the like, which is retried more seldom than a dead link.
func Later(err error) error { return &Refusal{Err: err} }

// Never marks a refusal that lies in the bulletin itself, such as its size.
func Never(err error) error { return &Refusal{Err: err, Final: true} }

// AsRefusal returns the Refusal in err, or nil.
func AsRefusal(err error) *Refusal {
	refusal, _ := errors.AsType[*Refusal](err)
	return refusal
}

// Traits is what the gateway must know about a sink before it opens it.
type Traits struct {
	Endpoints []string // names to show, free of secrets; each is opened on its own
	Encoding  bool     // it passes Envelope.Encoding on, so bodies may be compressed
	Commands  bool     // what it opens is a CommandSource
	Bundles   bool     // it sends an Envelope.Bundle to a destination of its own, so the site may set bundle
	Pulled    bool     // what it opens is an http.Handler for the admin socket; answers have no deadline

	OnRequest  []string // kinds that it gets only if its match names them, or if it brought the command
	OwnResults bool     // the results of this gateway's own commands are exempt from OnRequest
	RoundTrips int      // how many of them an answer takes, if that is more than one
}

// TraitsOf returns what a config's optional Traits method says.
func TraitsOf(c SinkConfig) Traits {
	if t, ok := c.(interface{ Traits() Traits }); ok {
		return t.Traits()
	}
	return Traits{}
}

// MaxCommand is the longest command, in bytes.
const MaxCommand = 1 << 10

// Command is a message from the centre, as it came. The gateway does all the checking.
type Command struct {
	Body    []byte            // may be cut short, once it is longer than MaxCommand
	Headers map[string]string // UUID, SendTime, lifeCycle, Receiver, Sender, IIIII
	Station string            // whom the transport addressed it to, if it says
	Origin  string            // who sent it, if the transport says
}

// CommandSource is a Sink that also brings commands. Receive runs beside Send.
type CommandSource interface {
	// Receive passes commands to take, in order, until ctx ends or it fails; it is then called again.
	// It acknowledges a command only after take has returned nil, which means that it is journalled.
	Receive(ctx context.Context, take func(Command) error) error
}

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
