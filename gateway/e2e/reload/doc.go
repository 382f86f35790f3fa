// Package reload tests, on the built binary, that a new config takes effect without losing a byte.
package reload
