// Package instruments tests the built binary against other people's implementations: pymodbus and pynmea2.
// The tests need the build tag servers, and ".ci/install instruments".
package instruments
