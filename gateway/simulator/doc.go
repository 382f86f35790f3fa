// Package simulator simulates a weather station, for tests and trials.
//
// A [Station] makes the bulletins of any minute, as frames or as files. It keeps no state: the same
// station, seed and time always give the same bytes, so a test can work out what should have arrived.
//
// A [Line] is the station's devices on one serial line. It pushes frames or answers polls, serves
// history, keeps settings and shows the [Faults] of real devices, all by a [Clock] that can be set,
// stepped or sped up. It can play a Vaisala WXT, an NMEA talker or a Modbus sensor instead.
//
// The package shares no code with the parsers that it is used to test. Of this module it imports only
// the contract.
package simulator
