// Package verdict stops the flow of data in every way that the rig can, and checks that each place
// where the built binary gives its verdict says so, through reloads and restarts, until data flows again.
package verdict
