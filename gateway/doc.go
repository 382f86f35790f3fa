// Package gateway puts the parts together: it opens the spool, starts the inputs and sinks that the
// config names, and applies reloads. It decides nothing about a bulletin, and names no plugin.
//
// The parts are the packages below it:
//
//	ingest     from the inputs into the spool
//	delivery   from the spool to one sink
//	health     alarms, status and the verdict
//	notify     from the alarms to a webhook
//	stored     list, export, resend and drop
//	commands   from a sink down to a device
//	gaps       which slots are missing
//	figures    what became of each slot, for 13 months
//	disk       the spool at its path, as disks come and go
//	values     what the stored bulletins measured
//	report     the bulletin that a station makes about itself
//	network    a receiver's ledger of its stations, and repair
//	admin      the socket and the page, through which all of them are reached
//
// None of them imports this package. Each is given the few methods of the others that it needs.
package gateway
