// Package commission tests the technician's tools on the built binary: probe, init, check and monitor.
package commission
