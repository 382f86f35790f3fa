// Package bench measures the built binary, with default settings, beside each peer that is on PATH.
// Run it with `make bench`. It fails if a bulletin goes missing or is changed, never over a timing.
package bench
