// Package delivery sends what the spool owes to one sink, and holds all the policy that sinks are
// spared: order, retries, windows, endpoints, fallback and rate limits. It names no sink.
//
// A [Sender] serves one sink. One goroutine makes all its decisions, in a loop:
//
//	sender.go      the loop: take in what has happened, send what can go, and wait
//	queue.go       which kind goes next, and when one that was refused is tried again
//	balance.go     to which endpoint
//	window.go      how much may be in flight on one connection
//	budget.go      how much may be in flight to all sinks together
//	batch.go       read the next bulletins from the spool, and print their envelopes
//	connection.go  a goroutine for each endpoint, which opens it and calls the sink
//	settle.go      act on each answer: confirmed, refused for now, or refused for good
//
// It reads the spool and strikes bulletins off it, but stores nothing except through [Shared.Hold].
package delivery
