// Package gateway is the core: it takes bulletins from inputs into the spool, and from the spool to
// sinks. It names no concrete plugin, and holds all the policy that plugins are spared.
//
// A bulletin's way through the files:
//
//	input.go     keeps an input open, and gives it its intake
//	ingest.go    seals bulletins, decides who is owed them (match.go), and commits them
//	route.go     one goroutine for each sink: reads what is owed, sends it, settles the answers
//	lane.go      which kind goes next
//	balance.go   to which endpoint
//	window.go    how much may be in flight
//	link.go      one connection to a sink
//
// Around them, supervise.go retries, alarms.go logs, reload.go starts and stops, report.go tells the
// status, and stored.go serves the operator's commands.
package gateway
