package admin

import (
	"encoding/csv"
	"io"

	"stationgate/gateway/spreadsheet"
)

// WriteCSV writes rows so that a spreadsheet takes no cell for a formula, and a terminal none for a command.
func WriteCSV(out io.Writer, rows [][]string) error {
	for _, row := range rows {
		for i, cell := range row {
			row[i] = spreadsheet.Text(cell)
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
}
