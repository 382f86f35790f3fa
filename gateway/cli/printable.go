package cli

import (
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// isTerminalControl reports whether a terminal would act on r rather than show it.
func isTerminalControl(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// guarded keeps control characters from a terminal, whatever is written: JSON, for one, leaves some
// raw. A file or a pipe gets every byte.
func guarded(f *os.File) io.Writer {
	if !isTerminal(f) {
		return f
	}
	return transform.NewWriter(f, runes.Map(func(r rune) rune {
		if isTerminalControl(r) && r != '\n' && r != '\t' {
			return utf8.RuneError
		}
		return r
	}))
}

// printable spells out control characters and stray bytes, as \x1b or \r.
func printable(s string) string {
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if isTerminalControl(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

// printableLines is printable for text of several lines.
func printableLines(s string) string {
	lines := strings.Split(strings.TrimRight(s, "\r\n"), "\n")
	for i, line := range lines {
		lines[i] = printable(strings.TrimSuffix(line, "\r"))
	}
	return strings.Join(lines, "\n")
}

// excerpt is the start of s, on one line.
func excerpt(s string, width int) string {
	s = strings.TrimSpace(s)
	text := []rune(printable(s[:min(len(s), (width+1)*utf8.UTFMax)]))
	if len(text) > width {
		return string(text[:width-3]) + "..."
	}
	return string(text)
}
