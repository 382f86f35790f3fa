package admin

import (
	"encoding/csv"
	"io"
	"regexp"
	"strings"
	"unicode"
)

// WriteCSV writes rows so that a spreadsheet takes no cell for a formula, and a terminal none for a command.
func WriteCSV(out io.Writer, rows [][]string) error {
	// A spreadsheet takes these for the start of a formula, and in some countries it ends a cell at a semicolon.
	formula := regexp.MustCompile(`(^|;)([\s\pZ"]*[-=+@－＝＋＠])`)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = formula.ReplaceAllString(strings.Map(func(r rune) rune {
				if !unicode.IsGraphic(r) {
					return unicode.ReplacementChar
				}
				return r
			}, cell), "$1'$2")
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
}
