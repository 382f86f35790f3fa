// Package pilot repeats the published CTS2.0 pilot on one machine. Run it with "make pilot";
// docs/centre.md gives the method.
package pilot
