package spreadsheet

import (
	"encoding/csv"
	"io"
)

// Write writes rows as CSV, after it has replaced each cell with its [Text].
func Write(out io.Writer, rows [][]string) error {
	for _, row := range rows {
		for i, cell := range row {
			row[i] = Text(cell)
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
}
