// Package report tests `stationgate report` and `stationgate retire` on the built binary.
//
// With the tag bench, TestReportWithAYearStored prints how long a month's report takes.
package report
