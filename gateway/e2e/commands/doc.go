// Package commands tests the way of a command from the centre to a device and back, on the built
// binary, real brokers and the definitions that "centre topology" makes.
package commands
