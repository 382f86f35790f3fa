// Package centre is the upstream side of a network: it turns a station list into RabbitMQ definitions
// and configs, sends commands down, and audits what comes up. The brokers are RabbitMQ's own.
//
// The daemon does not use it.
package centre

import "stationgate/gateway/stationlist"

// Station is one row of a station list.
type Station = stationlist.Station
