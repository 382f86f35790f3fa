// Package readings checks that every reading is accounted for, and that nothing wrong goes up as sound.
//
// A seeded test plays the programs that write files and the devices on lines, and keeps its own ledger.
// Most readings are equal, so they are counted rather than recognised. The run goes in rounds: each source
// acts, the gateway may be stopped, killed or frozen meanwhile, and then the ledger must balance.
//
//	go test ./gateway/e2e/readings -v -args -full -seed=7
package readings
