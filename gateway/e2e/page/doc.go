// Package page tests the daemon's page in headless Chromium. With $STATIONGATE_SCREENSHOTS set to a
// folder, the tests leave a picture of each state there.
package page
