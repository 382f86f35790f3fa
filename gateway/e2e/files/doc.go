// Package files tests the files input and inspect on the built binary.
package files
