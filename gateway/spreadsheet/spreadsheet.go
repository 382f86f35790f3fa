// Package spreadsheet makes a device's or a site's text safe to put in a CSV file.
package spreadsheet

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// A spreadsheet takes these for the start of a formula, and in some countries it ends a cell at a semicolon.
const formulaStarts = "-=+@－＝＋＠"

var formula = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(^|;)([\s\pZ"]*[` + formulaStarts + `])`)
})

// Text returns a cell that a spreadsheet does not take for a formula, nor a terminal for a command.
func Text(cell string) string {
	cell = strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, cell)
	if !strings.ContainsAny(cell, formulaStarts) {
		return cell
	}
	return formula().ReplaceAllString(cell, "$1'$2")
}
