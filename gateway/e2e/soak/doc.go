// Package soak runs the built binary for a long time at a high rate, through reloads and outages.
// Run it with `make soak`.
package soak
