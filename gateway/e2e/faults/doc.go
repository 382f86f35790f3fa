// Package faults is the fault run: the built binary, fed without pause, suffers a seeded series of kills,
// power cuts, broker restarts and bad links, while ledgers outside it account for every bulletin.
//
// Each file registers a part: some config, its faults, and its own final checks. The run is a test;
// docs/reliability.md gives its commands and its results.
package faults
