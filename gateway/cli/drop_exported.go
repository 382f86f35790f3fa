package cli

import (
	"bufio"
	"crypto/md5"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
	"stationgate/gateway/stored"
	"stationgate/plugins"
)

// limitToExport leaves out of a selection what was accepted after an export was written, such as minutes that
// were backfilled since. It fails if the export lacks any of the rest.
func limitToExport(cmd *cobra.Command, client *admin.Client, sel *stored.Selection, path string) error {
	intact, lastTicket, err := readExported(path)
	if err != nil {
		return err
	}
	sel.Before = lastTicket + 1
	undelivered, lacking := *sel, 0
	undelivered.Owed = true
	err = client.List(cmd.Context(), undelivered, func(line []byte) error {
		var row admin.Row
		err := json.Unmarshal(line, &row)
		if !intact[row.UUID] {
			lacking++
		}
		return err
	})
	if err == nil && lacking > 0 {
		return fmt.Errorf("nothing was dropped: %s lacks %s of these, or has them damaged; export again, with the same flags", path, grouped(lacking))
	}
	return err
}

// readExported returns the UUIDs of an export's intact lines, and the highest of their Tickets.
func readExported(path string) (intact map[string]bool, lastTicket uint64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	intact = map[string]bool{}
	lines := bufio.NewScanner(file)
	for lines.Buffer(nil, math.MaxInt32); lines.Scan(); {
		var e plugins.Envelope
		if e.UnmarshalJSON(lines.Bytes()) != nil {
			continue
		}
		ticket, err := strconv.ParseUint(e.Get(plugins.Ticket), 10, 63)
		if sum := md5.Sum(e.Body); err == nil && strings.EqualFold(hex.EncodeToString(sum[:]), e.Get(plugins.Checksum)) {
			intact[e.Get(plugins.UUID)], lastTicket = true, max(lastTicket, ticket)
		}
	}
	if len(intact) == 0 && lines.Err() == nil {
		return nil, 0, fmt.Errorf("nothing was dropped: %s is not an export, or is empty", path)
	}
	return intact, lastTicket, lines.Err()
}
