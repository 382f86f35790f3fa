// Package delivery sends what the spool owes to one sink, and holds all the policy that sinks are
// spared: order, retries, windows, endpoints, fallback and rate limits. It names no sink.
//
// The words that it uses:
//
//	queue      what one sink is owed of one kind
//	stream     one station's part of a queue, which must arrive in order
//	in flight  given to the sink, and not yet answered
//	overdue    in flight for so long that it no longer counts against the window
//	overtaken  still unanswered, though a bulletin that was sent after it has been answered
//	trouble    a refusal or a missing answer, which stops a stream until a probe is taken
//	set aside  skipped, because its stream has stopped; it stays owed, and stays where it is on the disk
//	probe      one bulletin of a stopped stream, sent alone
//	trial      probes of later bulletins than the oldest, to see whether only the oldest is refused
//	held       no longer owed, and kept until a person resends or drops it
//
// A [Sender] serves one sink. One goroutine makes all its decisions, in a loop:
//
//	sender.go      the loop: take in what has happened, send what can go, and wait
//	queue.go       which kind goes next
//	balance.go     to which endpoint
//	window.go      how much may be in flight on one connection
//	budget.go      how much may be in flight to all sinks together
//	batch.go       read the next bulletins from the spool, and print their envelopes
//	bundle.go      or pack them into bundles
//	connection.go  a goroutine for each endpoint, which opens it and calls the sink
//	settle.go      act on each answer: confirmed, refused for now, or refused for good
//	stream.go      a stream that is refused or unanswered stops, and the others go on
//	retry.go       when a stopped stream is probed
//	trial.go       when its oldest bulletins are held
//	overdue.go     when a bulletin counts as unanswered, and a connection as dead
//
// It reads the spool and tells it what is delivered, but stores nothing except through [Shared.Hold].
package delivery
