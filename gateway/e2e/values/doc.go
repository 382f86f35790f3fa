// Package values tests the values that the built binary shows on the command line and in its metrics.
package values
