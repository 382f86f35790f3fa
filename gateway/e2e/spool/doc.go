// Package spool tests what the built binary does with a spool that is damaged, large or contested.
package spool
