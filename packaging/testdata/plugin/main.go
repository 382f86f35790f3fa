// Command plugin is the file sink in a process of its own, to show that a plugin runs inside the unit's sandbox.
package main

import (
	"stationgate/plugins/external"
	"stationgate/sinks/file"
)

func main() { external.ServeSink(file.NewConfig()) }
