// Package packaging holds what turns the binary into a service: the systemd unit, the deb and rpm
// definitions, and their scripts. Its Go files are the tests of those, and of the Makefile.
package packaging
