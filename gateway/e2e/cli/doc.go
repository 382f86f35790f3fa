// Package cli tests each command of the built binary, as an operator uses it.
package cli
