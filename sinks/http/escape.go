package http

import (
	"fmt"
	"slices"
	"strings"
)

// reserved are the headers that frame a request, which no setting or envelope may replace.
var reserved = []string{"Host", "Content-Length", "Content-Encoding", "Transfer-Encoding", "Connection", "Upgrade", "Idempotency-Key"}

func isReserved(name string) bool {
	return slices.ContainsFunc(reserved, func(r string) bool { return len(r) == len(name) && strings.EqualFold(r, name) })
}

func isUnreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.' || c == '~'
}

// urlWord makes a value one segment of a path, or one value of a query. Servers resolve "." and ".."
// however they are written, so those are replaced.
func urlWord(value string) string {
	if value == "." || value == ".." {
		return strings.Repeat("_", len(value))
	}
	return percentEncode(value, isUnreserved)
}

// headerValue leaves ordinary values as they are, and encodes whatever HTTP would refuse, trim or
// read in another character set.
func headerValue(value string) string {
	padded := strings.TrimSpace(value) != value
	return percentEncode(value, func(c byte) bool { return ' ' < c && c <= '~' && c != '%' || c == ' ' && !padded })
}

func percentEncode(text string, plain func(byte) bool) string {
	var out []byte
	for i := range len(text) {
		switch c := text[i]; {
		case !plain(c):
			if out == nil {
				out = []byte(text[:i])
			}
			out = fmt.Appendf(out, "%%%02X", c)
		case out != nil:
			out = append(out, c)
		}
	}
	if out == nil {
		return text
	}
	return string(out)
}
