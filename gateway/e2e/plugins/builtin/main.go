// Command builtin serves a built-in sink as a plugin, so that a benchmark can compare the two ways
// of running it. Its argument is the sink's type, and its settings are that sink's.
package main

import (
	"log"
	"os"
	"strings"

	"stationgate/plugins/external"
	"stationgate/sinks/amqp"
	"stationgate/sinks/file"
	"stationgate/sinks/kafka"
)

func main() {
	switch strings.Join(os.Args[1:], " ") {
	case "amqp":
		external.ServeSink(amqp.NewConfig())
	case "file":
		external.ServeSink(file.NewConfig())
	case "kafka":
		external.ServeSink(kafka.NewConfig())
	default:
		log.Fatal("usage: builtin amqp|file|kafka")
	}
}
