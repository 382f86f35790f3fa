package commands

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"stationgate/plugins"
)

var (
	// reports take nothing but times and frame ids, and change nothing.
	reports = []string{"READDATA", "DOWN", "AUTOCHECK", "STAT", "HELP", "DMGD", "DMRD", "DHGD", "DHRD"}
	// settings are read when they stand alone, and changed by any argument.
	settings = []string{"DATE", "TIME", "DATETIME", "SETCOM", "SETCOMWAY", "FTD", "QZ", "ST", "DI", "ID", "LAT", "LONG"}

	address = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^,Y[A-Z0-9]{3,6},[A-Z0-9]{3}(,|$)`) })
)

// word is the command's name, in upper case.
func word(line string) string {
	if end := strings.IndexAny(line, ", "); end >= 0 {
		line = line[:end]
	}
	return strings.ToUpper(line)
}

// reads reports whether a line is one of the forms that cannot change a device.
func reads(line, dialect string) bool {
	name := word(line)
	args := strings.ToUpper(line)[len(name):]
	to := address().FindString(args)
	if slices.Contains(reports, name) {
		return strings.Trim(args[len(to):], "0123456789-:, ") == ""
	}
	// Only an addressed device takes DI,YTMP,000 for a question. A plain one would change its type.
	asks := args == "" || dialect == "addressed" && args == strings.TrimSuffix(to, ",")
	return asks && slices.Contains(settings, name)
}

// allowed reports whether a line's command is on an input's list.
func allowed(line string, allow []string) bool {
	return slices.ContainsFunc(allow, func(entry string) bool {
		entry = strings.ToUpper(strings.TrimSpace(entry))
		// Whoever may set the clock to any time may set it to the right one.
		return entry != "" && entry == word(line) || entry == "DATETIME" && strings.EqualFold(line, plugins.SyncClock)
	})
}
