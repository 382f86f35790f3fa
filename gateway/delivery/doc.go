// Package delivery sends what the spool owes to one sink, and holds all the policy that sinks are
// spared: order, retries, windows, endpoints, fallback and rate limits. It names no sink.
//
// A [Sender] serves one sink. One goroutine makes all its decisions, in a loop:
//
//	sender.go      the loop: take in what has happened, send what can go, and wait
//	queue.go       which kind goes next
//	balance.go     to which endpoint
//	window.go      how much may be in flight on one connection
//	budget.go      how much may be in flight to all sinks together
//	batch.go       read the next bulletins from the spool, and print their envelopes
//	connection.go  a goroutine for each endpoint, which opens it and calls the sink
//	settle.go      act on each answer: confirmed, refused for now, or refused for good
//	stream.go      a stream that is refused or unanswered stops, and the others go on
//	retry.go       when a stopped stream is tried again, and when its oldest bulletin is held
//	overdue.go     when a bulletin counts as unanswered, and a connection as dead
//
// It reads the spool and strikes bulletins off it, but stores nothing except through [Shared.Hold].
package delivery
